"""The split of each seed: a study with held-out patients and randomly sampled labelled slices."""

import shutil
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from cogan.benchmark.protocols import Protocol
from cogan.benchmark.slices import find_structure, write_slices
from cogan.benchmark.storage import STUDY_DIRECTORY_GLOB, get_study_directory
from cogan.errors import CoganError
from cogan.io.case import Dataset
from cogan.study.create import Setup, create_study, import_masks
from cogan.study.held_out import select_held_out_patients
from cogan.study.study import Study, is_study
from cogan.tasks import Task


def open_or_create_studies(
    dataset: Dataset, protocol: Protocol, seeds: Sequence[int], benchmark_directory: Path
) -> Task[dict[int, Study]]:
    """Return the study of each seed in `benchmark_directory`, creating any that is missing."""
    complete_studies = {
        directory: study
        for directory in benchmark_directory.glob(STUDY_DIRECTORY_GLOB)
        if is_study(directory) and (study := Study(directory)).get("whole")  # the split is complete
    }
    directories = {seed: get_study_directory(benchmark_directory, seed) for seed in seeds}
    if protocol.slice_size and complete_studies:
        dataset = next(iter(complete_studies.values())).dataset
    elif protocol.slice_size:
        dataset = yield from write_slices(dataset, protocol, benchmark_directory / "slices")
    create_split = _create_slice_study if protocol.slice_size else _create_whole_image_study
    for seed, directory in directories.items():
        if directory in complete_studies:
            complete_studies[directory].relocate(dataset.root)
            continue
        if directory.exists():  # left by a killed process
            shutil.rmtree(directory)
        study = yield from create_split(dataset, protocol, seed, directory)
        study.set(whole=True)
    return {seed: Study(directory) for seed, directory in directories.items()}


def _create_whole_image_study(
    dataset: Dataset, protocol: Protocol, seed: int, study_directory: Path
) -> Task[Study]:
    assert protocol.labelled_count
    setup = Setup(
        structures=[find_structure(dataset, protocol.structure).name] if protocol.structure else [],
        mask_use="sample",
        goal=protocol.labelled_count,
        held_out_fraction=protocol.test_fraction,
        seed=seed,
    )
    study = yield from create_study(study_directory, dataset, setup)
    if not study.held_out_case_names:
        raise CoganError("A benchmark needs masks for three patients or more. Add some masks.")
    return study


def _create_slice_study(
    slice_dataset: Dataset, protocol: Protocol, seed: int, study_directory: Path
) -> Task[Study]:
    study = yield from create_study(study_directory, slice_dataset, Setup(mask_use="reference"))
    cases = study.dataset.cases  # the study may have merged patients that have identical slices
    rng, slice_counts = np.random.default_rng(seed), Counter(case.patient for case in cases)
    test_patients = select_held_out_patients(slice_counts, protocol.test_fraction, rng)
    study.set(held_out=[case.name for case in cases if case.patient in test_patients])
    training_cases = study.training_cases
    labelled_indices = sorted(rng.permutation(len(training_cases))[: protocol.labelled_count])
    yield from import_masks(study, [training_cases[index] for index in labelled_indices], None)
    return study

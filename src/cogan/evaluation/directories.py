"""DirectoryEvaluation of a directory of predicted masks against true masks of the same names."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from cogan.errors import CoganError
from cogan.evaluation.case_evaluation import CaseEvaluation
from cogan.evaluation.rows import ScoreRow
from cogan.io.archives import is_archive
from cogan.io.case import Case, Dataset
from cogan.io.formats import ImageSource, is_contour_file, read_grid
from cogan.io.layouts import find_dataset, find_structures, select_mask_files
from cogan.io.manifests import MANIFEST_FILE, read_manifest_labels
from cogan.io.mask_notices import process_masks
from cogan.io.mask_structures import remap_labels_by_name
from cogan.io.masks import convert_to_class_indices, read_label_map
from cogan.io.names import (
    assign_case_names,
    find_common_directory,
    get_relative_path,
    list_image_files,
)
from cogan.io.sources import find_sources
from cogan.io.structures import Structure, normalize_name
from cogan.tasks import Problem, Task, format_truncated_list, process_items


class DirectoryEvaluation:
    """Predicted mask files paired with the cases of a data set.

    Args:
        predicted: The predicted mask file of each case name.
        truth: The data set, restricted to the cases in `predicted`.
        pairs: The predicted and the true structure of each class index.
        images: The image of each case name that has one, for figures.
    """

    def __init__(
        self,
        predicted: dict[str, Path],
        truth: Dataset,
        pairs: Sequence[tuple[Structure, Structure]],
        images: dict[str, ImageSource],
    ) -> None:
        self._predicted, self._truth, self._pairs, self._images = predicted, truth, pairs, images
        self._cases = {case.name: case for case in truth.cases}

    def list_files(self) -> list[Path]:
        """Return every input file."""
        images = [path for source in self._images.values() for path in source.files]
        return [*self._predicted.values(), *self._truth.list_files(), *images]

    def evaluate_case(self, name: str) -> CaseEvaluation:
        """Read both masks of the case called `name`."""
        case = self._cases[name]
        plane = case.grid.resolve_plane(None)
        predicted_structures, true = zip(*self._pairs, strict=True)
        keep_255 = any(structure.value == 255 for structure in predicted_structures)
        values = read_label_map(self._predicted[name], case.grid, plane, keep_255)
        annotated = case.get_annotated_structures(true)
        return CaseEvaluation(
            name,
            case.grid,
            plane,
            [truth if _is_named(truth) else prediction for prediction, truth in self._pairs],
            convert_to_class_indices(
                remap_labels_by_name(values, self._predicted[name], predicted_structures),
                predicted_structures,
            ),
            self._truth.read_mask(case, true, plane),
            [index for index, structure in enumerate(true, 1) if structure in annotated],
            self._images.get(name),
        )

    def rows(self, tolerance: float) -> Task[list[ScoreRow]]:
        """Return a row of scores for each case and structure, at `tolerance`."""
        rows_by_case = yield from process_masks(
            "Scoring", self._cases, lambda name: self.evaluate_case(name).rows(tolerance)
        )
        return [row for rows in rows_by_case for row in rows]


def pair_directories(
    predicted: Path, truth: Path, images: Path | None = None
) -> Task[DirectoryEvaluation]:
    """Pair mask files by case name, and their structures by name or label value.

    Args:
        predicted: A mask file or a directory of them.
        truth: A mask file, a directory of them, or a data set with images and masks.
        images: The images, for figures, if `truth` has none.
    """
    for path in filter(None, (predicted, truth, images)):
        if not path.exists():
            raise CoganError(f"{path} does not exist. Check the name.")
    truth = truth.absolute()
    predicted_paths, image_sources = _index_by_case_name(predicted), {}
    if images:
        sources = yield from find_sources(
            list_image_files([images]), find_common_directory([images])
        )
        image_sources = {
            name: sources[alias] for alias, name in assign_case_names(list(sources)).items()
        }
    if _contains_images(truth):
        dataset = yield from find_dataset(truth)
        image_sources = {
            case.name: dataset.get_source(case) for case in dataset.cases
        } | image_sources
    else:
        dataset = yield from _build_mask_dataset(truth)
    cases = [case for case in dataset.cases if case.has_masks]
    if predicted.is_file() and len(cases) == 1:
        predicted_paths = {cases[0].name: predicted}
    if not predicted_paths.keys() & {case.name for case in cases}:
        raise CoganError(f"No mask in {predicted} has the name of one in {truth}. Check both.")
    if missing_names := [case.name for case in cases if case.name not in predicted_paths]:
        yield Problem(
            f"Left out of the scores, having no prediction: {format_truncated_list(missing_names)}."
        )
    cases = [case for case in cases if case.name in predicted_paths]
    predicted_structures = yield from find_structures(
        [predicted_paths[case.name] for case in cases]
    )
    pairs = _match_structures(predicted_structures, dataset.structures)
    if not pairs:
        raise CoganError("Every mask on both sides is empty, so there is nothing to score.")
    if unmatched := [
        true.name
        for prediction, true in pairs
        if prediction not in predicted_structures and _is_named(true)
    ]:
        yield Problem(
            f"No predicted structure matches {format_truncated_list(unmatched)} by name or "
            "number, so it is scored as an empty prediction.",
            is_failure=False,
        )
    return DirectoryEvaluation(
        predicted_paths, replace(dataset, cases=tuple(cases)), pairs, image_sources
    )


def _contains_images(truth: Path) -> bool:
    if not truth.is_dir():
        return is_archive(truth)
    files = list_image_files([truth])
    masks = select_mask_files(files, truth).union(filter(is_contour_file, files))
    return 0 < len(masks) < len(files)


def _index_by_case_name(path: Path) -> dict[str, Path]:
    return {name: file for file, name in assign_case_names(list_image_files([path])).items()}


def _build_mask_dataset(path: Path) -> Task[Dataset]:
    root, files = path if path.is_dir() else path.parent, _index_by_case_name(path)

    def read_case(name: str) -> Case:
        file = get_relative_path(files[name], root)
        return Case(name, name, (file,), read_grid(files[name]), "", file)

    cases = tuple((yield from process_items("Reading headers", files, read_case)))
    if root.name.startswith("labels") and (root.parent / MANIFEST_FILE).exists():
        return Dataset(root, root.name, cases, *read_manifest_labels(root.parent / MANIFEST_FILE))
    structures = yield from find_structures([files[case.name] for case in cases])
    if root.parent.name.casefold() == "masks" and len(structures) == 1:
        structures = (replace(structures[0], name=root.name),)
    return Dataset(root, root.name, cases, structures)


def _is_named(structure: Structure) -> bool:
    return structure.name != f"label {structure.value}"


def _match_structures(
    predicted_structures: Sequence[Structure], true: Sequence[Structure]
) -> list[tuple[Structure, Structure]]:
    """Pair structures by name, then by label value. Every one of `true` gets a pair."""
    named = {
        normalize_name(structure.name): structure for structure in true if _is_named(structure)
    }
    if pairs := [
        (s, named[normalize_name(s.name)])
        for s in predicted_structures
        if normalize_name(s.name) in named
    ]:
        paired = {truth: prediction for prediction, truth in pairs}
        unpaired = {s.value: s for s in predicted_structures if s not in paired.values()}
        used_values = {s.value for s in predicted_structures}
        free_values = (value for value in itertools.count(1) if value not in used_values)
        return [
            (paired.get(s) or unpaired.get(s.value) or replace(s, value=next(free_values)), s)
            for s in true
        ]
    if len(predicted_structures) == len(true) == 1 and 1 in (
        predicted_structures[0].value,
        true[0].value,
    ):
        return [(predicted_structures[0], true[0])]  # a binary mask has no label value of its own
    predicted_by_value = {s.value: s for s in (*true, *predicted_structures)}
    true_by_value = {s.value: s for s in (*predicted_structures, *true)}
    return [(predicted_by_value[value], true_by_value[value]) for value in sorted(true_by_value)]

"""The study's cache of images at a plan's working size. Any process may delete an entry."""

import hashlib
import io
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from cogan.errors import CoganError
from cogan.files import MODEL_DESCRIPTION_FILE, read_json, remove_path, write_file_atomically
from cogan.io.case import Case
from cogan.io.grid import PLANE_DIRECTIONS, Plane
from cogan.io.scan import Scan
from cogan.model.plan import Plan
from cogan.model.preprocessing import convert_to_inputs, get_neighbor_indices, preprocess_slices
from cogan.model.schemas import PLAN_SCHEMA
from cogan.study.annotations import SliceKey
from cogan.study.runs import list_runs
from cogan.study.split import TrainingSplit
from cogan.study.study import Study
from cogan.tasks import Task, process_items_in_parallel

PROPOSAL_MODEL_DIRECTORY_NAME = "assistant"


def read_cached_volume(study: Study, case: Case, plan: Plan, plane: Plane) -> np.ndarray:
    """Return `preprocess_slices` of all of `case` in `plane`, from the cache if it is there."""
    path = _get_entry_path(study, case, plan, plane)
    with suppress(OSError, ValueError, EOFError):  # the entry is missing or truncated
        if path.exists():
            study.get_verified_source(case)  # raises if the image has changed
        return np.load(path, mmap_mode="r")
    return _write_entry(study.read_scan(case, plane), plan, path)


def fill_cache(
    split: TrainingSplit, plan: Plan, keys: Iterable[SliceKey], stage: str
) -> Task[None]:
    """Write the missing entries for `keys` in parallel. An unreadable image is skipped silently."""

    def write_entry(view: tuple[str, Plane]) -> None:
        with suppress(CoganError):
            scan = split.decoded_scans.pop(view, None)
            scan = scan or split.study.read_scan(split.cases[view[0]], view[1])
            _write_entry(scan, plan, paths[view])

    views = dict.fromkeys((key.case_name, key.plane) for key in keys)
    paths = {v: _get_entry_path(split.study, split.cases[v[0]], plan, v[1]) for v in views}
    if missing_views := [view for view, path in paths.items() if not path.exists()]:
        yield from process_items_in_parallel(stage, missing_views, write_entry)


def read_cached_inputs(
    study: Study, plan: Plan, keys: Sequence[SliceKey], dtype: torch.dtype = torch.float32
) -> Tensor:
    """Return the network inputs for `keys`, which must be of one case and one plane."""
    case, plane = study.cases[keys[0].case_name], keys[0].plane
    slices, thickness = (
        read_cached_volume(study, case, plan, plane),
        case.grid.get_view_spacing(plane)[0],
    )
    neighbor_indices = get_neighbor_indices(
        [key.slice_index for key in keys], len(slices), thickness, plan
    )
    # A slice is the neighbor of many others, so it is converted before it is repeated.
    unique_indices, inverse = np.unique(neighbor_indices, return_inverse=True)
    inputs = convert_to_inputs(slices[unique_indices, None], plan).to(dtype)
    return inputs[torch.from_numpy(inverse.reshape(neighbor_indices.shape))].flatten(1, 2)


def remove_outdated_entries(study: Study, plan: Plan) -> None:
    """Delete the entries that neither `plan`, the proposal model nor a resumable run uses."""
    plans = [plan]
    model_directories = [run.model_directory for run in list_runs(study) if run.is_resumable]
    for directory in (study.directory / PROPOSAL_MODEL_DIRECTORY_NAME, *model_directories):
        with suppress(OSError, ValueError, KeyError, TypeError):
            plans.append(PLAN_SCHEMA.load(read_json(directory / MODEL_DESCRIPTION_FILE)["plan"]))
    used_paths = {
        _get_entry_path(study, case, used_plan, plane)
        for case in study.training_cases
        for used_plan in plans
        for plane in PLANE_DIRECTIONS
    }
    for path in set(study.cache_directory.glob("[!.]*.npy")) - used_paths:
        remove_path(path)


def _write_entry(scan: Scan, plan: Plan, path: Path) -> np.ndarray:
    slices, buffer = preprocess_slices(scan, plan), io.BytesIO()
    np.save(buffer, slices)  # given a path, NumPy does not report every failed write
    with write_file_atomically(path) as temporary_path:
        temporary_path.write_bytes(buffer.getbuffer())
    return slices


def _get_entry_path(study: Study, case: Case, plan: Plan, plane: Plane) -> Path:
    identity = (
        plane,
        plan.get_working_size(case.grid, plane),
        "ct" if plan.ct_window else plan.normalization,
    )
    digest = hashlib.sha256(repr(identity).encode()).hexdigest()[:12]
    return study.cache_directory / f"{study.get_cache_prefix(case)}-{digest}.npy"

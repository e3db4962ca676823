"""Importing mask files onto existing cases, as the current mask or as a second reader's."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from cogan.errors import CoganError
from cogan.io.case import Case
from cogan.io.formats import get_stem, is_contour_file
from cogan.io.label_values import find_void_value
from cogan.io.mask_notices import process_masks, record_notice
from cogan.io.mask_structures import read_label_names
from cogan.io.masks import OVERLAP_NOTICE, list_label_values, read_label_map
from cogan.io.names import list_image_files
from cogan.io.structures import IGNORE, normalize_name
from cogan.study.approval import save_edited_mask, save_second_reader_mask
from cogan.study.current_mask import has_current_mask, read_current_mask
from cogan.study.mask_matching import CaseMatcher
from cogan.study.runs import Run, find_latest_run
from cogan.study.study import Study
from cogan.tasks import Problem, Task, format_truncated_list, process_items


@dataclass(frozen=True, eq=False)
class _MaskFile:
    path: Path
    values: np.ndarray  # class indices in the case's plane, with IGNORE where it states nothing
    class_indices: frozenset[int]  # the structures that it names, or else that it contains


def read_mask_file(study: Study, case: Case, path: Path, current_values: np.ndarray) -> np.ndarray:
    """Return the mask at `path` as uint8 class indices in the plane of `case`.

    Structures that the file lacks are taken from `current_values`.
    Raises CoganError for another grid, or for a structure or value that `study` does not have.
    """
    return _merge_files([_read_file(study, case, path)], current_values)


def import_case_masks(
    study: Study,
    paths: Sequence[Path],
    *,
    reader: str,
    as_second_reader: bool = False,
    run: Run | None = None,
    overwrite: bool = False,
    case_name: str | None = None,
) -> Task[list[str]]:
    """Import the masks in `paths`, and return the names of the changed cases.

    A file that is refused yields a `Problem`, and changes nothing.

    Args:
        study: The study that has the cases.
        paths: Mask files, or directories of them, named after their cases.
        reader: The name of the person who drew the masks.
        as_second_reader: Whether to store them as the masks of `reader`, beside the current ones.
        run: Its predictions supply the structures that a file lacks. The default is the latest.
        overwrite: Whether to replace an edited mask, or an earlier one of this second reader.
        case_name: The case of all `paths`, whatever their names.
    """
    if not (reader := reader.strip()):
        raise CoganError("An imported mask needs the reader's name.")
    paths_by_case = yield from _group_paths(study, paths, case_name)
    notices: list[str] = []

    def import_case(name: str) -> str | None:
        case = study.cases[name]
        files = [_read_file(study, case, path) for path in paths_by_case[name]]
        if as_second_reader:
            notices.extend(_import_second_mask(study, case, files, reader, overwrite))
            return name
        case_run = run if run and run.has_prediction(name) else find_latest_run(study, name)
        mask = read_current_mask(study, case, case_run)
        values = _merge_files(files, mask.values)
        if has_current_mask(study, case, case_run) and np.array_equal(values, mask.values):
            notices.append(f"{files[0].path.name} changes nothing in the mask of {name}.")
            return None
        study.states.check_not_frozen(name)
        if (info := study.masks.read_info(name)) and info.editors and not overwrite:
            raise _create_overwrite_error(f"{name} has a mask edited by {info.editors[-1]}")
        class_count = max(mask.class_count, *(max(file.class_indices) for file in files))
        save_edited_mask(study, replace(mask, values=values, class_count=class_count), reader)
        notices.extend(_describe_missing_structures(study, name, files, mask.values, values))
        return name

    names = yield from process_masks("Importing masks", paths_by_case, import_case)
    for notice in notices:
        yield Problem(notice, is_failure=False)
    return [name for name in names if name]


def _group_paths(
    study: Study, paths: Sequence[Path], case_name: str | None
) -> Task[dict[str, list[Path]]]:
    """Return the files in `paths` by case name. The study's own images are skipped."""
    if missing_paths := [path for path in paths if not path.exists()]:
        raise CoganError(f"{missing_paths[0]} does not exist. Check the name.")
    case = None if case_name is None else study.get_case(case_name)
    sources = map(study.dataset.get_source, study.cases.values())
    image_paths = {path.resolve() for source in sources for path in source.files}
    if not (files := [f for f in list_image_files(paths) if f.resolve() not in image_paths]):
        raise CoganError(f"No mask was found in {format_truncated_list(map(str, paths))}.")
    matcher, paths_by_case = CaseMatcher(study), defaultdict(list)
    yield from process_items(
        "Matching masks",
        files,
        lambda f: paths_by_case[(case or matcher.find_case(f)).name].append(f),
    )
    return paths_by_case


def _import_second_mask(
    study: Study, case: Case, files: Sequence[_MaskFile], reader: str, overwrite: bool
) -> list[str]:
    """Store `files` as the mask of the second `reader`, and return the notices."""
    if (
        stored := study.masks.read_mask(case.name, study.get_plane(case), reader)
    ) and not overwrite:
        raise _create_overwrite_error(f"{case.name} already has a second mask by {reader}")
    previous = stored[1] if stored else np.zeros(study.get_shape(case), np.uint8)
    values = _merge_files(files, previous)
    save_second_reader_mask(study, case, values, reader)
    return _describe_missing_structures(study, case.name, files, previous, values)


def _create_overwrite_error(cause: str) -> CoganError:
    return CoganError(f"{cause}. To replace it, import with overwrite (--overwrite).")


def _read_file(study: Study, case: Case, path: Path) -> _MaskFile:
    by_name = {normalize_name(s.name): i for i, s in enumerate(study.structures, 1)}
    by_value = {structure.value: i for i, structure in enumerate(study.structures, 1)}
    ignore_value = study.dataset.ignore_value
    names = read_label_names(path, study.structures, path.parent)
    # A structure set also has the body's outline, the couch and so on.
    other_names = [name for name in names.values() if normalize_name(name) not in by_name]
    skipped_names = other_names if is_contour_file(path) and len(other_names) < len(names) else []
    if skipped_names:
        skipped = format_truncated_list(skipped_names)
        record_notice(path, f"Left out {skipped}, which the study does not have.")
    values = read_label_map(
        path,
        case.grid,
        study.get_plane(case),
        keep_255=255 in (names or (*by_value, ignore_value)),
        image_files=study.dataset.get_source(case).files,
        is_selected=lambda name: name not in skipped_names,
    )
    present_values = set(list_label_values(values))
    # A binary file for one structure has that name itself, or is in a directory that has it.
    path_names = by_name.keys() & map(normalize_name, (get_stem(path), path.parent.name))
    if not names and len(path_names) == 1 and present_values <= {1}:
        names = {1: path_names.pop()}
    if names:
        by_value = {
            v: by_name[key] for v, n in names.items() if (key := normalize_name(n)) in by_name
        }
    class_indices = {i for value, i in by_value.items() if names or value in present_values}
    if ignore_value is None and 255 not in by_value:
        ignore_value = find_void_value(present_values)
    if ignore_value is not None and ignore_value not in names:
        by_value[ignore_value] = IGNORE
    if unknown_values := sorted(present_values - by_value.keys()):
        items = (
            f"the structure '{names[v]}'" if v in names else f"the label value {v}"
            for v in unknown_values
        )
        expected = ", ".join(f"{s.name} ({s.value})" for s in study.structures)
        raise CoganError(
            f"The mask {path.name} contains {format_truncated_list(items)}, which the study does "
            f"not have. Its structures are {expected}."
        )
    table = np.zeros(2**16, np.uint8)
    table[list(by_value)] = list(by_value.values())
    # An empty file without names states that every structure is absent.
    return _MaskFile(path, table[values], frozenset(class_indices or by_name.values()))


def _merge_files(files: Sequence[_MaskFile], previous: np.ndarray) -> np.ndarray:
    """Return `previous` with the structures of `files` replaced. In an overlap the smaller wins."""
    class_indices = [index for file in files for index in file.class_indices]
    if len(set(class_indices)) < len(class_indices):
        raise CoganError(
            f"The masks {format_truncated_list(str(file.path) for file in files)} give the same "
            "structure of one patient. Import one of them."
        )
    table = np.arange(256, dtype=np.uint8)
    table[class_indices] = 0
    merged, is_covered = table[previous], np.zeros(previous.shape, bool)
    for file in sorted(files, key=lambda file: -np.count_nonzero(file.values)):
        region = (file.values > 0) & (file.values != IGNORE)
        if is_covered[region].any():
            record_notice(file.path, OVERLAP_NOTICE)
        is_covered |= region
        np.copyto(
            merged, np.where(file.values == IGNORE, previous, file.values), where=file.values > 0
        )
    return merged


def _describe_missing_structures(
    study: Study, case_name: str, files: Sequence[_MaskFile], old: np.ndarray, new: np.ndarray
) -> list[str]:
    """Return a notice about the structures that `files` lack, or have emptied."""

    def join_names(class_indices: Iterable[int]) -> str:
        return ", ".join(study.structures[index - 1].name for index in sorted(class_indices))

    missing = set(range(1, len(study.structures) + 1)).difference(*(f.class_indices for f in files))
    old_indices, new_indices = set(list_label_values(old)), set(list_label_values(new))
    groups = {
        "kept as before": missing & new_indices,
        "left empty": missing - old_indices,
        "now removed": old_indices - new_indices,
    }
    parts = [f"{join_names(indices)} ({text})" for text, indices in groups.items() if indices]
    return [f"The mask imported for {case_name} has no {'; '.join(parts)}."] if parts else []

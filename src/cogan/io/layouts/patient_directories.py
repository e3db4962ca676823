"""A directory for each patient, whose masks lack the scan's name: TotalSegmentator and KiTS."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from cogan.errors import CoganError
from cogan.io.formats import get_stem, get_suffix, read_grid, read_pixels
from cogan.io.layouts.convention import (
    CaseIndex,
    MaskMatch,
    NamingConvention,
    has_same_grid,
    read_label_values,
)
from cogan.io.layouts.named_masks import find_mask_directory
from cogan.io.layouts.words import get_name_key, get_structure_name, remove_digits

INSTANCE_ANNOTATION = re.compile(r"instance-\d+_annotation-\d+$", re.IGNORECASE)
MAX_CANDIDATE_COUNT = 16  # a directory with more scans is not one patient's
MIN_SIZE_RATIO = 20  # of a compressed scan to its compressed mask
MIN_SCAN_BYTES_PER_VOXEL = 0.1
COMPRESSED_SUFFIXES = (".nii.gz", ".nrrd", ".mha", ".png")


def get_exclusion_causes(files: Sequence[Path], root: Path) -> dict[Path, str]:
    """Leave out the per-instance annotations from which a label map was aggregated."""
    matches = (file for file in files if INSTANCE_ANNOTATION.search(get_stem(file)))
    return dict.fromkeys(matches, "one reader's annotation of one instance is not a whole mask")


def select_masks(files: Sequence[Path], root: Path) -> Iterator[Path]:
    """Yield masks such as `liver.nii.gz`, which compress far better than a scan beside them."""
    sizes_by_directory: dict[Path, dict[Path, int]] = defaultdict(dict)
    for file in files:
        if get_suffix(file) in COMPRESSED_SUFFIXES:
            with suppress(OSError):  # reported when the header is read
                sizes_by_directory[file.parent][file] = file.stat().st_size
    for sizes in sizes_by_directory.values():
        if min(sizes.values()) * MIN_SIZE_RATIO < max(sizes.values()):
            yield from _select_small_label_maps(sizes)


def _select_small_label_maps(sizes: dict[Path, int]) -> Iterator[Path]:
    files_by_shape = defaultdict(list)
    for file in sorted(sizes, key=sizes.__getitem__, reverse=True):
        with suppress(CoganError):
            files_by_shape[read_grid(file).shape].append(file)
    for shape, (scan, *others) in files_by_shape.items():
        candidates = [file for file in others if sizes[file] * MIN_SIZE_RATIO < sizes[scan]]
        is_scan = sizes[scan] > MIN_SCAN_BYTES_PER_VOXEL * math.prod(shape)
        if is_scan and candidates and _has_foreground_and_background(candidates[0]):
            yield from candidates


def _has_foreground_and_background(path: Path) -> bool:
    return bool(read_label_values(path)) and not read_pixels(path).all()


def match_mask(mask: Path, index: CaseIndex) -> MaskMatch | None:
    """Match `mask` to the scan of its patient's directory. Its own name is the structure's."""
    if mask.parent in index.paired_directories and get_name_key(get_stem(mask)):
        return None  # the other masks there have their scans' names, so this one's scan is missing
    directory = find_mask_directory(mask, index.root)
    owner = directory.parent if directory else mask.parent
    subdirectories = mask.relative_to(directory).parts[:-1] if directory else ()
    named_cases = (
        cases.get(name.casefold())
        for name in reversed(subdirectories)  # as in `masks/p1/liver` with `images/p1`
        for cases in (index.by_stem, index.by_directory_name)
    )
    cases = next(filter(None, named_cases), None)
    if not (cases or subdirectories):
        cases = index.by_directory.get(owner) or index.by_ancestor.get(owner)
    if not cases or len(cases) > MAX_CANDIDATE_COUNT:
        return None
    stem, case_stem = get_stem(mask), get_stem(cases[0].alias)
    key, case_key = (" ".join(get_name_key(name)) for name in (stem, case_stem))
    if key and case_key and key != case_key and remove_digits(key) == remove_digits(case_key):
        return None  # `mask_2` is not the mask of `image_1`
    name = get_structure_name(stem, [case_stem, owner.name, *subdirectories])
    if len(cases) > 1:
        if name and ((owner == index.root and not subdirectories) or get_suffix(mask) == ".png"):
            return None  # the name is more likely that of a missing scan
        cases = [case for case in cases if has_same_grid(mask, case.source)] or cases
    return MaskMatch(cases, name)


CONVENTION = NamingConvention(get_exclusion_causes, select_masks, match_mask=match_mask)

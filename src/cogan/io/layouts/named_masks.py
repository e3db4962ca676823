"""Masks that a word in their path identifies, and that have their scan's name."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from cogan.io.formats import get_stem, get_suffix, is_segmentation_file
from cogan.io.layouts.convention import (
    CaseIndex,
    MaskMatch,
    NamingConvention,
    read_label_values,
    sample_files,
)
from cogan.io.layouts.layout import CaseFiles
from cogan.io.layouts.words import (
    MASK_STEM_SUFFIX,
    MASK_WORDS,
    get_name_key,
    get_structure_name,
    has_mask_word,
    remove_digits,
    split_words,
)
from cogan.io.patients import remove_visit_words

MASK_DIRECTORY_NAMES = {"masks", "labels", "labelstr", "labelsts"}
CAMEL_CASE_BOUNDARY = re.compile(r"(?<=[a-z])(?=(Masks?|Labels?|Seg|Segmentations?|GT)$)")


def select_masks(files: Sequence[Path], root: Path) -> Iterator[Path]:
    """Yield the `files` that are masks by their format, name or directory below `root`.

    A project directory or a scan may also have a word such as `segmentation` in its name, so the
    voxels of a few files decide for each such name.
    """
    stems = {(file.parent, get_stem(file)) for file in files}
    uncertain_groups = defaultdict(list)
    for file in files:
        stem, directory = get_stem(file), find_mask_directory(file, root)
        image_stem = MASK_STEM_SUFFIX.sub("", stem)
        if (
            is_segmentation_file(file)
            or (directory and directory.name.casefold() in MASK_DIRECTORY_NAMES)
            or (image_stem != stem and (file.parent, image_stem) in stems)
        ):
            yield file
        elif get_suffix(file) and (directory or has_mask_word(stem)):
            words = [word for word in split_words(stem.casefold()) if word in MASK_WORDS]
            subdirectories = file.relative_to(directory.parent).parent if directory else ""
            uncertain_groups[remove_digits(str(subdirectories)), *words].append(file)
    for group in uncertain_groups.values():
        is_mask = [read_label_values(file) is not None for file in sample_files(group)]
        if 2 * sum(is_mask) >= len(is_mask):
            yield from group


def find_mask_directory(path: Path, root: Path) -> Path | None:
    """Return the innermost directory of `path` below `root` whose name ends with a mask word.

    One of `MASK_DIRECTORY_NAMES` takes precedence.
    """
    names = [CAMEL_CASE_BOUNDARY.sub(" ", n).casefold() for n in path.parts[len(root.parts) : -1]]
    ranks = [
        (name in MASK_DIRECTORY_NAMES, depth)
        for depth, name in enumerate(names)
        if name in MASK_DIRECTORY_NAMES or MASK_WORDS.intersection(split_words(name)[-1:])
    ]
    return path.parents[len(names) - 1 - max(ranks)[1]] if ranks and get_suffix(path) else None


def match_mask(mask: Path, index: CaseIndex) -> MaskMatch | None:
    """Match `mask` to the scan whose name it has, optionally followed by a structure's name."""
    stem, directory = get_stem(mask), find_mask_directory(mask, index.root)
    if not (cases := _select_closest_cases(mask, _find_namesakes(mask, directory, index))):
        return None
    index.paired_directories.add(mask.parent)
    case = cases[0]
    if directory:
        # A directory that is also in the image's path names a patient, not a structure.
        image_directories = case.alias.relative_to(index.root).parts[:-1]
        names = [d for d in mask.relative_to(directory).parts[:-1] if d not in image_directories]
        if name := next(filter(_is_structure_directory, names), None):
            return MaskMatch(cases, name, is_name_certain=True)
    name = get_structure_name(stem, [get_stem(case.alias)])
    if len(get_name_key(stem)) <= len(get_name_key(get_stem(case.alias))):
        name = None
    if directory and not name and directory.name.casefold() not in MASK_DIRECTORY_NAMES:
        name = get_structure_name(directory.name, case.alias.relative_to(index.root).parts[:-1])
    return MaskMatch(cases, name)


def _is_structure_directory(name: str) -> bool:
    return name.casefold() != "final"  # MONAI Label's name for reviewed label maps


def _find_namesakes(mask: Path, directory: Path | None, index: CaseIndex) -> list[CaseFiles]:
    stem, key = get_stem(mask).casefold(), get_name_key(get_stem(mask))
    exact_stems = (stem, MASK_STEM_SUFFIX.sub("", stem))
    siblings = index.by_sibling_key.get((mask.parent, key), [])
    if exact := [case for case in siblings if get_stem(case.alias).casefold() in exact_stems]:
        return exact
    if directory and (cases := next(filter(None, map(index.by_stem.get, exact_stems)), None)):
        return cases
    for length in range(len(key), 0, -1):
        prefix, remainder = key[:length], " ".join(key[length:])
        if remainder and (not remainder[0].isalpha() or remove_visit_words(remainder) != remainder):
            continue  # the mask of another scan, which is missing
        if cases := index.by_sibling_key.get((mask.parent, prefix)):
            return cases
        # Without a number, the name may be one that every patient's directory repeats.
        is_distinctive = directory or re.search(r"\d\d|\b\d", " ".join(prefix))
        if is_distinctive and (cases := index.by_name_key.get(prefix)):
            return cases
    return []


def _select_closest_cases(mask: Path, cases: list[CaseFiles]) -> list[CaseFiles]:
    """Return the `cases` with the most directory names in common with `mask`."""
    mask_names = set(mask.parent.parts)
    counts = [len(mask_names.intersection(case.alias.parts[:-1])) for case in cases]
    max_count = max(counts, default=0)

    def is_other_patient(case: CaseFiles) -> bool:
        """Whether the paths differ as `p1/masks/ct` and `p2/ct` do."""
        case_names = set(case.alias.parts[:-1])
        patterns = set(map(remove_digits, case_names - mask_names))
        return not patterns.isdisjoint(map(remove_digits, mask_names - case_names))

    pairs = zip(cases, counts, strict=True)
    return [case for case, count in pairs if count == max_count and not is_other_patient(case)]


CONVENTION = NamingConvention(select_masks=select_masks, match_mask=match_mask)

"""BIDS: `sub-LABEL` starts each name, and `derivatives` holds masks and processed copies."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from cogan.io.formats import get_stem
from cogan.io.layouts.convention import CaseIndex, MaskMatch, NamingConvention, has_same_grid
from cogan.io.layouts.words import get_structure_name, has_mask_word

SUBJECT_PREFIX = re.compile(r"sub-[a-z0-9]+(?=[_.])", re.IGNORECASE)
IMAGE_SUFFIX = re.compile(r"(t[12]|pd)(star)?w|flair|ct|pet|dwi|adc|angio", re.IGNORECASE)
NON_ANATOMICAL_DIRECTORIES = ("func", "fmap")
MASK_DIRECTORY_NAMES = {"labels", "masks"}


def get_subject(path: Path) -> str | None:
    """Return the `sub-LABEL` that starts the name of `path`, if it is also a directory of it."""
    match = SUBJECT_PREFIX.match(path.name)
    return match[0].casefold() if match and match[0] in path.parts else None


def get_exclusion_causes(files: Sequence[Path], root: Path) -> dict[Path, str]:
    """Leave out functional series, field maps, and processed copies of a subject's raw scans."""
    subjects = {file: subject for file in files if (subject := get_subject(file))}
    raw_subjects = {subject for file, subject in subjects.items() if not _is_derived(file, root)}
    causes = {}
    for file, subject in subjects.items():
        if file.parent.name in NON_ANATOMICAL_DIRECTORIES and file.parent != root:
            causes[file] = "functional series and field maps are not segmented"
        elif subject in raw_subjects and _is_derived(file, root) and not _is_mask(file, root):
            causes[file] = "an image derived from a subject's raw scans is not another scan"
    return causes


def select_masks(files: Sequence[Path], root: Path) -> Iterator[Path]:
    """Yield the derivatives whose names have a mask word, such as `dseg`, `mask` or `label-`."""
    return (f for f in files if get_subject(f) and _is_derived(f, root) and _is_mask(f, root))


def match_mask(mask: Path, index: CaseIndex) -> MaskMatch | None:
    """Match `mask` to the scans of its subject whose entities it does not contradict."""
    if not (subject := get_subject(mask)):
        return None
    entities, suffixes = _parse_name(mask)
    cases, has_image_suffix = [], any(map(IMAGE_SUFFIX.fullmatch, suffixes))
    for case in index.by_directory_name.get(subject, ()):
        case_entities, case_suffixes = _parse_name(case.alias)
        is_named = set(case_suffixes) <= set(suffixes)
        is_consistent = all(
            entities.get(key, value) == value for key, value in case_entities.items()
        )
        if is_consistent and (is_named or not has_image_suffix):
            cases.append((case, (is_named, len(case_entities.keys() & entities.keys()))))
    if not cases:
        return MaskMatch([]) if index.by_directory_name.get(subject) else None
    best_rank = max(rank for _, rank in cases)
    best_cases = [case for case, rank in cases if rank == best_rank]
    case_entities, case_suffixes = _parse_name(best_cases[0].alias)
    if entities.get("ses", case_entities.get("ses")) != case_entities.get("ses"):
        return MaskMatch([])
    if len(best_cases) > 1 or "space" in entities:
        best_cases = [case for case in best_cases if has_same_grid(mask, case.source)]
    is_one_session = len({_parse_name(case.alias)[0].get("ses") for case in best_cases}) == 1
    words = [suffix for suffix in suffixes if suffix not in case_suffixes]
    name = entities.get("label") or entities.get("seg") or entities.get("desc") or " ".join(words)
    is_label_map = "dseg" in suffixes
    return MaskMatch(best_cases, None if is_label_map else get_structure_name(name), is_one_session)


def _parse_name(path: Path) -> tuple[dict[str, str], list[str]]:
    """Return the `key-value` entities in the name of `path`, and its other parts."""
    parts = [part.partition("-") for part in get_stem(path).split("_")]
    entities = {key: value for key, _, value in parts if value and value != "manual"}
    return entities, [key for key, _, _ in parts if key not in entities]


def _is_derived(path: Path, root: Path) -> bool:
    return not {"derivatives", "sourcedata"}.isdisjoint(path.parts[len(root.parts) :])


def _is_mask(path: Path, root: Path) -> bool:
    _, suffixes = _parse_name(path)
    if "probseg" in suffixes:
        return False
    directories = path.parts[len(root.parts) : -1]
    return has_mask_word(get_stem(path)) or not MASK_DIRECTORY_NAMES.isdisjoint(directories)


CONVENTION = NamingConvention(get_exclusion_causes, select_masks, match_mask=match_mask)

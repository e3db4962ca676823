"""Data without a manifest. To add a naming convention, list its module's `CONVENTION` here."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from cogan.errors import CoganError
from cogan.io.formats import ImageSource, get_stem, is_segmentation_file
from cogan.io.layouts import bids, monai_label, named_masks, patient_directories, sequences
from cogan.io.layouts.contours import attach_contours, select_contour_files
from cogan.io.layouts.convention import CaseIndex, MaskMatch, read_label_values, sample_files
from cogan.io.layouts.layout import CaseFiles, DatasetListing
from cogan.io.layouts.words import split_words
from cogan.io.masks import read_header_structures
from cogan.io.names import decode_name, get_relative_path, list_image_files
from cogan.io.sources import find_sources
from cogan.io.structures import enumerate_structures, normalize_name
from cogan.tasks import FilesExcluded, Task, format_truncated_list

NAMING_CONVENTIONS = (  # the first that matches a mask decides its scan
    monai_label.CONVENTION,
    bids.CONVENTION,
    sequences.CONVENTION,
    named_masks.CONVENTION,
    patient_directories.CONVENTION,
)
CONSENSUS_WORDS = {"consensus", "final", "maj", "majority", "staple"}
MAX_INSPECTED_MASK_COUNT = 4  # more masks of one scan are a file per structure


def select_mask_files(files: Sequence[Path], root: Path) -> set[Path]:
    """Return the `files` below `root` that a naming convention takes for masks."""
    masks: set[Path] = set()
    for convention in NAMING_CONVENTIONS:
        masks.update(convention.select_masks([file for file in files if file not in masks], root))
    return masks


def find_scans(
    files: Sequence[Path],
    root: Path,
    channel_count: int | None = None,
    has_channel_files: bool = False,
) -> Task[tuple[dict[Path, ImageSource], set[Path]]]:
    """Return the scans among `files`, keyed by alias, and the masks.

    `channel_count` is the number that a model expects. See `find_sources` for the other parameters.
    """
    causes: dict[Path, str] = {}
    for convention in NAMING_CONVENTIONS:
        causes = convention.get_exclusion_causes(files, root) | causes
    yield from report_exclusions(causes, root)
    masks = select_mask_files([file for file in files if file not in causes], root)
    images = sorted(file for file in files if file not in causes and file not in masks)
    sources = yield from find_sources(images, root, has_channel_files)
    for group_channels in filter(None, (c.group_channels for c in NAMING_CONVENTIONS)):
        sources = yield from group_channels(sources, masks, channel_count)
    return sources, masks


def pair_images_and_masks(root: Path, paths: Sequence[Path]) -> Task[DatasetListing]:
    """List the cases in `paths`, which are files or directories under `root`."""
    contour_files = yield from select_contour_files(files := list_image_files(paths))
    sources, masks = yield from find_scans([f for f in files if f not in contour_files], root)
    cases = [CaseFiles(alias, source) for alias, source in sources.items()]
    index, matches = CaseIndex(root, cases), dict[Path, MaskMatch]()
    for convention in NAMING_CONVENTIONS:
        for mask in sorted(masks - matches.keys()):
            if match := convention.match_mask(mask, index):
                matches[mask] = match
    causes = {}
    for mask in sorted(masks):
        match = matches.get(mask, MaskMatch([]))
        if not match.cases:
            causes[mask] = "no scan has the mask's name. Give each mask its scan's name"
        elif len(match.cases) > 1 and not match.is_shared:
            causes[mask] = "several scans fit the mask's name. Give each mask one scan's name"
    matches = _detect_label_maps({m: matches[m] for m in sorted(masks) if m not in causes})
    structure_names, unused_causes = _attach_masks(matches)
    listing = DatasetListing(cases, enumerate_structures(structure_names))
    for mask in list(unused_causes):  # a failure if it leaves its scan without any mask
        if not any(case.label_map or case.masks for case in matches[mask].cases):
            causes[mask] = unused_causes.pop(mask)
    if cases:
        listing, contour_causes = yield from attach_contours(listing, sorted(contour_files))
        yield from report_exclusions(causes, root, is_failure=True)
        yield from report_exclusions(unused_causes | contour_causes, root)
    return _add_segment_structures(listing) if listing.structures else listing


def report_exclusions(
    causes: Mapping[Path, str], root: Path, is_failure: bool = False
) -> Iterator[FilesExcluded]:
    """Yield an event for each distinct cause in `causes`, which maps files below `root` to it."""
    files_by_cause = defaultdict(list)
    for file, cause in causes.items():
        files_by_cause[cause].append(file)
    for cause, files in files_by_cause.items():
        names = format_truncated_list(get_relative_path(file, root) for file in files)
        yield FilesExcluded(f"Left out {names}: {cause}.", is_failure, paths=tuple(files))


def _add_segment_structures(listing: DatasetListing) -> DatasetListing:
    """Add the segment names of the label maps, whose values would denote other structures."""
    names = {normalize_name(structure.name): structure.name for structure in listing.structures}
    for path in filter(None, (case.label_map for case in listing.cases)):
        with suppress(CoganError):  # reported when the mask is read
            for structure in read_header_structures(path):
                names.setdefault(normalize_name(structure.name), structure.name)
    return replace(listing, structures=enumerate_structures(list(names.values())))


def _detect_label_maps(matches: dict[Path, MaskMatch]) -> dict[Path, MaskMatch]:
    """Clear each structure name that is only a guess from the name of a label map."""
    masks_by_alias, masks_by_name = defaultdict(list), defaultdict(list)
    for mask, match in matches.items():
        masks_by_alias[match.cases[0].alias].append(mask)
    label_maps = set(filter(is_segmentation_file, matches))
    for masks in masks_by_alias.values():
        for mask in masks if len(masks) <= MAX_INSPECTED_MASK_COUNT else ():
            if (name := matches[mask].structure_name) and not matches[mask].is_name_certain:
                masks_by_name[normalize_name(name)].append(mask)
                if len(masks) == 1 and re.search(r"\d{3}", name):  # an identifier or a date
                    label_maps.add(mask)
    for masks in masks_by_name.values():
        samples = (mask for mask in sample_files(masks) if mask not in label_maps)
        if any(len(read_label_values(mask) or ()) > 1 for mask in samples):
            label_maps.update(masks)
    return matches | {mask: replace(matches[mask], structure_name=None) for mask in label_maps}


def _attach_masks(matches: Mapping[Path, MaskMatch]) -> tuple[list[str], dict[Path, str]]:
    """Set the masks of the matched cases. Return the structure names, and why others are unused.

    The values of a label map say nothing about named structures, so a data set has one kind of
    mask: the kind that more scans have.
    """
    cases = {case.alias: case for match in matches.values() for case in match.cases}
    candidates: dict[tuple[Path, str], list[Path]] = defaultdict(list)
    names = {}
    for mask, match in matches.items():
        name = decode_name(match.structure_name or "")
        names[normalize_name(name)] = name
        for case in match.cases:
            candidates[case.alias, normalize_name(name)].append(mask)
    label_map_count = sum(not key for _, key in candidates)
    uses_label_maps = label_map_count > len({alias for alias, key in candidates if key})
    keys = [] if uses_label_maps else sorted(filter(None, names))
    values, causes = {key: value for value, key in enumerate(keys, 1)}, dict[Path, str]()
    for (alias, key), masks in candidates.items():
        chosen = _choose_mask(masks)
        if key and not keys:
            causes |= dict.fromkeys(masks, "most scans have a label map, not a file per structure")
        elif keys and not key and not (chosen and is_segmentation_file(chosen)):
            causes |= dict.fromkeys(masks, "most scans have a file per structure, not a label map")
        elif not chosen:
            causes |= dict.fromkeys(masks, "one scan has several masks of a structure. Keep one")
        else:
            others = (mask for mask in masks if mask != chosen)
            causes |= dict.fromkeys(others, "another mask of the same scan takes precedence")
            if key:
                cases[alias].masks[values[key]] = chosen
            else:
                cases[alias].label_map = chosen
    return [names[key] for key in keys], causes


def _choose_mask(masks: Collection[Path]) -> Path | None:
    """Return the consensus among `masks`, or else the one with named segments. None on a tie."""

    def get_rank(mask: Path) -> tuple[bool, bool]:
        words = split_words(f"{mask.parent.name} {get_stem(mask)}".casefold())
        return not CONSENSUS_WORDS.isdisjoint(words), is_segmentation_file(mask)

    best, *others = sorted(masks, key=get_rank, reverse=True)
    return None if others and get_rank(others[0]) == get_rank(best) else best

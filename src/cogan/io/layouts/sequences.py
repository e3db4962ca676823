"""Registered MR sequences in a file each, as in BraTS: the channels of one scan."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection
from pathlib import Path

from cogan.io.formats import ImageSource, get_stem
from cogan.io.layouts.convention import NamingConvention, has_same_grid
from cogan.io.layouts.words import get_name_key
from cogan.tasks import FilesExcluded, Task

# The suffixes of each sequence, in the channel order of the MSD's brain tumour task.
SEQUENCE_SUFFIXES = {
    "FLAIR": ("flair", "t2f"),
    "T1": ("t1", "t1n"),
    "T1 with contrast": ("t1ce", "t1c", "t1gd"),
    "T2": ("t2", "t2w"),
}
SEQUENCES_BY_SUFFIX = {s: name for name, suffixes in SEQUENCE_SUFFIXES.items() for s in suffixes}
SEQUENCE_STEM = re.compile(rf"(?:(.*)[-_. ])?({'|'.join(SEQUENCES_BY_SUFFIX)})", re.IGNORECASE)
SAMPLE_GROUP_COUNT = 5


def group_channels(
    sources: dict[Path, ImageSource], masks: Collection[Path], channel_count: int | None
) -> Task[dict[Path, ImageSource]]:
    """Merge the `sources` whose names differ only in their sequence, if they share a grid.

    A scan that lacks one of the usual sequences is left out, since its channels would shift.
    """
    groups = _find_groups(sources, masks)
    mask_keys = {get_name_key(get_stem(mask)) for mask in masks}

    def is_multichannel(alias: Path) -> bool:
        """Two names such as `t1` and `t2` may instead be time points."""
        has_one_mask = not mask_keys.isdisjoint([(), get_name_key(get_stem(alias))])
        return len(groups[alias]) >= (2 if has_one_mask or channel_count == 2 else 3)

    candidates = [groups[alias] for alias in groups if is_multichannel(alias)]
    samples = [list(group.values()) for group in candidates[:SAMPLE_GROUP_COUNT]]
    is_registered = [all(has_same_grid(first, file) for file in rest) for first, *rest in samples]
    if channel_count == 1 or not samples or 2 * sum(is_registered) < len(samples):
        return sources
    counts = Counter(frozenset(group) for group in candidates)
    usual = max(counts, key=lambda names: (len(names) == channel_count, counts[names], len(names)))
    grouped_files = {file for group in groups.values() for file in group.values()}
    sources = {alias: source for alias, source in sources.items() if alias not in grouped_files}
    for alias, group in groups.items():
        if missing := " and ".join(sorted(usual - group.keys())):
            message = f"{get_stem(alias)} is left out: it has no {missing} file, as others do."
            yield FilesExcluded(message, True, paths=tuple(group.values()))
            continue
        sources[alias] = ImageSource(tuple(group[name] for name in sorted(usual)))
        for name in sorted(group.keys() - usual):
            message = f"{group[name].name} is left out: most scans have no {name} file."
            yield FilesExcluded(message, paths=(group[name],))
    return dict(sorted(sources.items()))


def _find_groups(
    sources: dict[Path, ImageSource], masks: Collection[Path]
) -> dict[Path, dict[str, Path]]:
    """Map the alias of each scan to its files by sequence name."""
    groups: dict[Path, list[tuple[str, Path]]] = defaultdict(list)
    for file, source in sources.items():
        match = SEQUENCE_STEM.fullmatch(stem := get_stem(file))
        if match and source.files == (file,) and file.parent.name != "anat":  # BIDS is unregistered
            alias = file.with_name((match[1] or file.parent.name) + file.name[len(stem) :])
            groups[alias].append((SEQUENCES_BY_SUFFIX[match[2].casefold()], file))
    mask_keys = {get_name_key(get_stem(mask)) for mask in masks}
    return {
        alias: dict(pairs)
        for alias, pairs in groups.items()
        if alias not in sources
        and len(dict(pairs)) == len(pairs)
        and mask_keys.isdisjoint(get_name_key(get_stem(file)) for _, file in pairs)
    }


CONVENTION = NamingConvention(group_channels=group_channels)

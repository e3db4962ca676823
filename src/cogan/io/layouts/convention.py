"""The contract of a naming convention: a layout that has no manifest, and applies at any depth."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from cogan.errors import CoganError
from cogan.io.formats import ImageSource, get_stem, read_grid
from cogan.io.identity import is_same_grid
from cogan.io.layouts.layout import CaseFiles
from cogan.io.layouts.words import get_name_key
from cogan.io.masks import list_label_values, read_label_map
from cogan.tasks import Task

SAMPLE_FILE_COUNT = 3  # of the files with one kind of name, whose voxels are read


@dataclass(frozen=True)
class MaskMatch:
    """A mask's scans, and its structure.

    Args:
        cases: The scans that the mask may belong to.
        structure_name: None for a label map.
        is_shared: Whether the mask belongs to all `cases`. Otherwise several are ambiguous.
        is_name_certain: If not, a mask with several label values is a label map after all.
    """

    cases: Sequence[CaseFiles]
    structure_name: str | None = None
    is_shared: bool = False
    is_name_certain: bool = False


class CaseIndex:
    """The `cases` under `root` by name and by directory, so that matching takes linear time."""

    def __init__(self, root: Path, cases: Sequence[CaseFiles]) -> None:
        self.root = root
        self.by_stem: dict[str, list[CaseFiles]] = defaultdict(list)
        self.by_name_key: dict[tuple[str, ...], list[CaseFiles]] = defaultdict(list)
        self.by_sibling_key: dict[tuple[Path, tuple[str, ...]], list[CaseFiles]] = defaultdict(list)
        self.by_directory: dict[Path, list[CaseFiles]] = defaultdict(list)
        self.by_ancestor: dict[Path, list[CaseFiles]] = defaultdict(list)
        self.by_directory_name: dict[str, list[CaseFiles]] = defaultdict(list)
        self.paired_directories: set[Path] = set()  # those with a mask that has its scan's name
        for case in cases:
            stem, directory = get_stem(case.alias), case.source.path.parent
            self.by_stem[stem.casefold()].append(case)
            self.by_name_key[get_name_key(stem)].append(case)
            self.by_sibling_key[directory, get_name_key(stem)].append(case)
            self.by_directory[directory].append(case)
            for ancestor in case.source.path.relative_to(root).parents:
                self.by_ancestor[root / ancestor].append(case)
                self.by_directory_name[ancestor.name.casefold()].append(case)


type ChannelGrouper = Callable[
    [dict[Path, ImageSource], Collection[Path], int | None], Task[dict[Path, ImageSource]]
]


@dataclass(frozen=True)
class NamingConvention:
    """Rules that find the roles of files from their paths. Each is optional.

    Args:
        get_exclusion_causes: Given files and their root, maps those to leave out to the cause.
        select_masks: Given files and their root, returns the masks.
        group_channels: Given images by alias, the masks, and the expected channel count if it is
            known, merges the images that are channels of one scan.
        match_mask: Returns the scans of a mask, or None to leave it to the next convention.
    """

    get_exclusion_causes: Callable[[Sequence[Path], Path], dict[Path, str]] = lambda files, root: {}
    select_masks: Callable[[Sequence[Path], Path], Iterable[Path]] = lambda files, root: ()
    group_channels: ChannelGrouper | None = None
    match_mask: Callable[[Path, CaseIndex], MaskMatch | None] = lambda mask, index: None


def read_label_values(path: Path) -> list[int] | None:
    """Return the nonzero values in `path`, or None if it cannot be read as a mask."""
    try:
        grid = read_grid(path)
        return list_label_values(read_label_map(path, grid, grid.resolve_plane(None)))
    except CoganError:
        return None


def sample_files(files: Sequence[Path]) -> Sequence[Path]:
    """Return up to `SAMPLE_FILE_COUNT` evenly spaced `files`."""
    return files[:: max(len(files) // SAMPLE_FILE_COUNT, 1)][:SAMPLE_FILE_COUNT]


def has_same_grid(first: Path | ImageSource, second: Path | ImageSource) -> bool:
    """Return whether both headers are readable, and describe one grid apart from its channels."""
    try:
        grids = read_grid(first), read_grid(second)
    except CoganError:
        return False
    return is_same_grid(*(replace(grid, channel_count=1) for grid in grids))

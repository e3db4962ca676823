"""Grouping files into images: slices into series, and nnU-Net channel files into cases."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

from cogan.io.format_registry import match_suffix
from cogan.io.formats import ImageSource, detect_format, get_stem
from cogan.io.manifests import is_nnunet_dataset
from cogan.io.names import get_relative_path
from cogan.tasks import FilesExcluded, Task, format_truncated_list

CHANNEL_SUFFIX = re.compile(r"_\d{4}$")


def find_sources(
    files: Sequence[Path], root: Path, has_channel_files: bool = False
) -> Task[dict[Path, ImageSource]]:
    """Return the images in `files`, keyed by the path that each would have as a single file.

    `CASE_0000`, `CASE_0001` and so on are the channels of one image if they are in an nnU-Net
    data set, or if `has_channel_files`. `root` is the directory that contains all `files`.
    """
    is_in_nnunet = cache(lambda directory: is_nnunet_dataset(directory.parent))
    groups: dict[Path, list[Path]] = defaultdict(list)
    series_files: dict[Callable, list[Path]] = defaultdict(list)
    if viewer_files := _select_viewer_pictures(files):
        names = format_truncated_list(get_relative_path(path, root) for path in viewer_files)
        yield FilesExcluded(
            f"Left out {names}: a thumbnail or icon of the viewer in a DICOM export.",
            paths=tuple(viewer_files),
        )
    skipped_files = set(viewer_files)
    for path in (path for path in files if path not in skipped_files):
        stem, image_format = get_stem(path), detect_format(path)
        if image_format and (group_series := image_format.load_codec().group_series):
            series_files[group_series].append(path)
        elif CHANNEL_SUFFIX.search(stem) and (has_channel_files or is_in_nnunet(path.parent)):
            alias = path.with_name(CHANNEL_SUFFIX.sub("", stem) + path.name[len(stem) :])
            groups[alias].append(path)
        else:
            groups[path].append(path)
    files_by_alias = {alias: tuple(sorted(group)) for alias, group in groups.items()}
    for group_files, paths in series_files.items():
        files_by_alias |= yield from group_files(paths, root)
    return {alias: ImageSource(files_by_alias[alias]) for alias in sorted(files_by_alias)}


def _select_viewer_pictures(files: Sequence[Path]) -> list[Path]:
    """Return the picture files below a DICOMDIR, which marks an export to a disc."""
    exports = {path.parent for path in files if path.name.upper() == "DICOMDIR"}
    return [
        path
        for path in (files if exports else ())
        if (image_format := match_suffix(path)[1])
        and image_format.is_rgb_read_as_gray
        and not exports.isdisjoint(path.parents)
    ]

"""The scans of one DICOM series, and the channels of one scan.

Each volume is a scan, except that volumes which share a multi-frame file are channels of one.
"""

import hashlib
from collections.abc import Iterator, Sequence
from operator import attrgetter
from pathlib import Path

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from cogan.io.dicom_geometry import SliceStack, build_stack, compute_depths, index_positions
from cogan.io.dicom_headers import Frame, Header, open_dicom
from cogan.io.dicom_volumes import count_repeats, group_by, group_by_plane, split_volumes
from cogan.tasks import format_truncated_list

DUPLICATE_REASON = "a second copy of an image"
UNASSIGNED_REASON = "it overlaps other images of its series, and belongs to no complete volume"


def split_scans(series: Sequence[Header], exclusions: dict[str, list[Path]]) -> list[list[Header]]:
    """Return the files of each scan in `series`. The others are added to `exclusions` by reason."""
    scans = [[header] for header in series if not header.frames]
    duplicates = set(_find_duplicates([header for header in series if header.frames]))
    headers = {h.path: h for h in series if h.frames and h.path not in duplicates}
    volumes = split_volumes([frame for header in headers.values() for frame in header.frames])
    linked_paths = DisjointSet(frame.path for volume in volumes for frame in volume)
    for volume in volumes:
        for frame in volume:
            linked_paths.merge(volume[0].path, frame.path)
    assigned = [header for path, header in headers.items() if path in linked_paths]
    for header in series:
        if header.frames and header.path not in linked_paths:
            reason = DUPLICATE_REASON if header.path in duplicates else UNASSIGNED_REASON
            exclusions[reason].append(header.path)
    return scans + group_by(assigned, lambda header: linked_paths[header.path])


def build_channels(headers: Sequence[Header]) -> list[SliceStack]:
    """Return the largest volume in the files of one scan, and all others with its grid."""
    frames = [frame for header in headers for frame in header.frames]
    if count_repeats(frames) == 1 and (
        len(frames) == len(headers) or len(group_by_plane(frames)) == 1
    ):
        return [build_stack(frames)]
    if not (volumes := split_volumes(frames)):
        raise ValueError("it has several images at one position")
    slice_count = max(map(len, volumes))
    stacks = [build_stack(volume) for volume in volumes if len(volume) == slice_count]
    return [
        stack
        for stack in stacks
        if stack.grid.shape == stacks[0].grid.shape
        and np.allclose(stack.grid.affine, stacks[0].grid.affine, atol=0.1)
    ]


def describe_irregularities(headers: Sequence[Header]) -> Iterator[str]:
    """Yield a predicate for each way in which a scan differs from its files."""
    if (frame_count := sum(len(header.frames) for header in headers)) < 2:
        return
    try:
        channels = build_channels(headers)
    except ValueError:
        return  # reported when the grid is read
    stack = channels[0]
    if unused_count := frame_count - len(stack.frames) * len(channels):
        yield f"has {unused_count} frames outside its largest volume, which are left out"
    if interpolated_count := stack.slice_count - len(stack.frames):
        gaps, steps = np.diff(compute_depths(stack.frames)), np.diff(stack.slice_indices)
        irregular = np.flatnonzero(steps != np.bincount(steps).argmax()).tolist()
        names = dict.fromkeys(stack.frames[index].path.name for index in irregular)
        yield (
            f"has missing or unevenly spaced slices after {format_truncated_list(names)}: they are "
            f"{gaps.min():.3g} to {gaps.max():.3g} mm apart. The gaps are interpolated, in "
            f"{interpolated_count} of its {stack.slice_count} slices"
        )


def _find_duplicates(headers: Sequence[Header]) -> Iterator[Path]:
    """Yield the files that have the position, attributes and pixel data of an earlier file."""
    frame_counts = {header.path: len(header.frames) for header in headers}
    for frames in group_by_plane([header.frames[0] for header in headers]):
        indices = dict(zip(frames, index_positions(frames).tolist(), strict=True))
        # Blank slices of different volumes are identical, except for their instance numbers.
        is_regular = np.ptp(np.bincount(list(indices.values()))) == 0

        def get_key(frame: Frame) -> tuple[object, ...]:
            number = frame.instance_number if is_regular else 0  # noqa: B023
            attributes = attrgetter("contrast", "acquisition_number", "acquisition_time")(frame)
            return indices[frame], number, frame_counts[frame.path], attributes  # noqa: B023

        for candidates in group_by(frames, get_key):
            if len(candidates) > 1:
                candidates.sort(key=attrgetter("instance_number"))
                for _, *copies in group_by([frame.path for frame in candidates], _hash_pixel_data):
                    yield from copies


def _hash_pixel_data(path: Path) -> bytes:
    try:
        return hashlib.sha256(open_dicom(path).PixelData).digest()
    except Exception:  # a damaged file is no copy, and is reported when its pixels are read
        return bytes(path)

"""Separating the frames of one DICOM series into volumes, each with one frame per position."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from operator import attrgetter

import numpy as np

from cogan.io.dicom_geometry import build_stack, compute_depths, index_positions
from cogan.io.dicom_headers import CONTRAST_KEYWORDS, Frame

MAX_ORIENTATION_DIFFERENCE = 0.0101  # in direction cosines, which may have only two decimals
MAX_SPACING_DIFFERENCE = 0.002  # relative
MAX_INTERPOLATED_GAP_MM = 40
MIN_RUN_LENGTH = 3


def group_by[T](items: Iterable[T], get_key: Callable[[T], Hashable]) -> list[list[T]]:
    """Return `items` grouped by `get_key`, in order of first occurrence."""
    groups = defaultdict(list)
    for item in items:
        groups[get_key(item)].append(item)
    return list(groups.values())


def group_by_plane(frames: Sequence[Frame]) -> list[list[Frame]]:
    """Group `frames` by size, pixel spacing and orientation, allowing for rounding."""
    groups: list[list[Frame]] = []
    for identical in group_by(frames, attrgetter("size", "spacing", "orientation")):
        if group := next((g for g in groups if _is_same_plane(g[0], identical[0])), None):
            group += identical
        else:
            groups.append(identical)
    return groups


def split_volumes(frames: Sequence[Frame]) -> list[list[Frame]]:
    """Return the volumes in `frames`. A frame that no volume can take is omitted."""
    return [
        part
        for group in group_by_plane(frames)
        for volume in _split_repeats(sorted(group, key=_get_temporal_order))
        for part in _split_at_gaps(volume)
    ]


def count_repeats(frames: Sequence[Frame]) -> int:
    """Return the largest number of `frames` at one position."""
    return int(np.bincount(index_positions(frames)).max())


def _is_same_plane(first: Frame, second: Frame) -> bool:
    cosines = zip(first.orientation, second.orientation, strict=True)
    spacings = zip(first.spacing, second.spacing, strict=True)
    return (
        first.size == second.size
        and all(abs(a - b) <= MAX_ORIENTATION_DIFFERENCE for a, b in cosines)
        and all(abs(a / b - 1) <= MAX_SPACING_DIFFERENCE for a, b in spacings)
    )


def _get_temporal_order(frame: Frame) -> tuple[float, float, str, float, int]:
    acquisition = frame.acquisition_number, frame.acquisition_time
    return frame.trigger_time, *acquisition, frame.instance_number, frame.index


def _split_repeats(frames: list[Frame]) -> list[list[Frame]]:
    """Split parallel `frames`, which are in temporal order, by contrast, acquisition or rank."""
    repeat_count = count_repeats(frames)
    for index in range(len(CONTRAST_KEYWORDS) if repeat_count > 1 else 0):
        parts = group_by(frames, lambda frame: frame.contrast[index])  # noqa: B023
        # An attribute that varies from slice to slice gives more volumes than there are.
        if 1 < len(parts) <= repeat_count and sum(map(count_repeats, parts)) <= repeat_count:
            # By value, so that the channels of all patients have one order.
            values = [part[0].contrast[index] for part in parts]
            is_numeric = all(isinstance(value, int | float) for value in values)
            parts = [parts[n] for n in np.argsort(values if is_numeric else list(map(str, values)))]
            return [volume for part in parts for volume in _split_repeats(part)]
    for attribute in ("acquisition_number", "path"):
        parts = group_by(frames, attrgetter(attribute))
        if 1 < len(parts) <= len(frames) / 2 and all(count_repeats(part) == 1 for part in parts):
            return _join_acquisitions(parts)
    gaps = np.diff(np.sort(compute_depths(frames)))
    is_even = repeat_count == 1 and gaps.max(initial=0) < 1.2 * gaps.min(initial=np.inf)
    is_complete = repeat_count > 1 and np.ptp(np.bincount(index_positions(frames))) == 0
    if not (is_even or is_complete):
        runs = _split_at_reversals(frames)
        if len(runs) > 1 and np.median(list(map(len, runs))) >= MIN_RUN_LENGTH:
            return _join_acquisitions(runs)
    return [frames] if repeat_count == 1 else _split_by_rank(frames)


def _split_at_reversals(frames: list[Frame]) -> list[list[Frame]]:
    """Return the runs of consecutive instance numbers in which the position moves one way."""
    frames = sorted(frames, key=attrgetter("instance_number", "index"))
    runs, direction = [frames[:1]], 0
    for frame, step in zip(frames[1:], np.sign(np.diff(index_positions(frames))), strict=True):
        if step and step != -direction:
            runs[-1].append(frame)
            direction = step
        else:
            runs.append([frame])
            direction = 0
    return runs


def _join_acquisitions(acquisitions: list[list[Frame]]) -> list[list[Frame]]:
    """Append each acquisition to the first volume that it extends, and does not repeat."""
    volumes: list[list[Frame]] = []
    reference = acquisitions[0][0]
    for frames in acquisitions:
        depths = compute_depths(frames, reference)
        spacing = _compute_median_gap(depths)
        # Frames between those of a volume repeat it, unless they are thin enough to interleave.
        thickness = frames[0].thickness or 0.8 * spacing
        radius = 0.55 * min(spacing, thickness) if len(frames) > 1 else 0.1
        for volume in volumes:
            volume_depths = compute_depths(volume, reference)
            margin = min(min(spacing, _compute_median_gap(volume_depths)) / 4, radius)
            is_repeat = (
                (np.abs(depths[:, None] - volume_depths).min(axis=1) < radius)
                & (depths > volume_depths.min() - margin)
                & (depths < volume_depths.max() + margin)
            )
            if is_repeat.sum() <= min(len(frames), len(volume)) / 2:
                volume += [frames[index] for index in np.flatnonzero(~is_repeat)]
                break
        else:
            volumes.append(list(frames))
    try:
        for part in (part for volume in volumes for part in _split_at_gaps(volume)):
            build_stack(part)
    except ValueError:  # such as two fields of view with different centers
        return acquisitions
    return volumes


def _split_by_rank(frames: list[Frame]) -> list[list[Frame]]:
    """Give volume n the nth frame of each position.

    Where a position has more or fewer frames than usual, rank would mix volumes. There, a frame
    joins the volume whose instance numbers predict its own.
    """
    position_indices = dict(zip(frames, index_positions(frames).tolist(), strict=True))
    positions = group_by(frames, position_indices.__getitem__)
    volume_count = sorted(map(len, positions))[len(positions) // 2]
    complete = [group for group in positions if len(group) == volume_count]
    if volume_count == 1:
        return [[group[0] for group in positions]]
    has_ties = any(len(set(map(_get_temporal_order, group))) < volume_count for group in complete)
    if has_ties and len(positions) > 1:
        return []
    volumes = [list(volume) for volume in zip(*complete, strict=True)]
    remainder = [group for group in positions if len(group) != volume_count]
    for volume in volumes if remainder and len(complete) > 1 else []:
        indices = [position_indices[frame] for frame in volume]
        line = np.polyfit(indices, [frame.instance_number for frame in volume], 1)
        for group in remainder:
            expected_number = np.polyval(line, position_indices[group[0]])
            matches = [f for f in group if abs(f.instance_number - expected_number) < 0.01]
            volume += matches[:1] if abs(line[0]) > 0.5 else []
    return volumes


def _split_at_gaps(frames: list[Frame]) -> list[list[Frame]]:
    """Split `frames` where a gap is too wide to interpolate, as between two body regions."""
    depths = compute_depths(frames)
    order = np.argsort(depths)
    max_gap = max(MAX_INTERPOLATED_GAP_MM, 4 * _compute_median_gap(depths))
    parts = np.split(order, np.flatnonzero(np.diff(depths[order]) > max_gap) + 1)
    return [[frames[index] for index in part] for part in parts]


def _compute_median_gap(depths: np.ndarray) -> float:
    return float(np.median(np.diff(np.sort(depths)))) if len(depths) > 1 else np.inf

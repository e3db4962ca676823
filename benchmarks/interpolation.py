"""How well corrections on 3 slices repair an error on 8, with a simulated reader.

    python benchmarks/interpolation.py MASKS [--images IMAGES] [--seed S]

MASKS holds true label maps, and IMAGES the scans with the same file names. Each structure gets
each kind of error on 8 consecutive slices, chosen at random. The simulated reader draws the truth
on the first, fourth and last of them. The score is the Dice between the voxels that changed and
those that were wrong, so a change to a correct voxel lowers it. It is given for all 8 slices, and
for the 5 that were not drawn. Where those 5 were right, their score is 1 if no voxel changed,
else 0.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from cogan.editing.interpolation import interpolate_corrections
from cogan.io.masks import list_label_values, read_label_map
from cogan.io.scan import read_scan

SLICE_COUNT = 8
KEY_OFFSETS = np.array([0, 3, 7])
IS_KEY = np.isin(np.arange(SLICE_COUNT), KEY_OFFSETS)


def simulate_errors(
    region: np.ndarray, rng: np.random.Generator
) -> Iterator[tuple[str, np.ndarray]]:
    """Yield the name of each kind of error, and `region` (slice, row, column) with that error."""
    coordinates = np.moveaxis(np.indices(region.shape[1:]), 0, -1)
    half, bulge = region.copy(), region.copy()
    angles = rng.uniform(0, 2 * np.pi) + rng.normal(0, 0.1, len(region)).cumsum()
    for index, angle in enumerate(angles):
        points, direction = coordinates[region[index]], np.array([np.cos(angle), np.sin(angle)])
        half[index] &= (coordinates - points.mean(axis=0)) @ direction < 0
        center = points[np.argmax(points @ direction)]
        radius = rng.uniform(0.6, 0.8) * np.sqrt(len(points) / np.pi) + 1
        bulge[index] |= np.linalg.norm(coordinates - center, axis=-1) <= radius
    yield "all missed", np.zeros_like(region)
    yield "half missed", half
    yield "false bulge", bulge
    yield "half missed on the 3 only", np.where(IS_KEY[:, None, None], half, region)


def compute_dice(first: np.ndarray, second: np.ndarray) -> float:
    total = first.sum() + second.sum()
    return 2 * (first & second).sum() / total if total else 1.0


def score_case(
    mask_path: Path, image_path: Path | None, rng: np.random.Generator
) -> Iterator[tuple[str, tuple[float, float]]]:
    """Yield the kind of error and both scores, for each structure that spans enough slices."""
    scan = read_scan(image_path or mask_path)
    truth = read_label_map(mask_path, scan.grid, scan.plane)
    image = scan.pixels[0] if image_path else None
    for class_index in filter(None, list_label_values(truth)):
        is_occupied = (truth == class_index).any(axis=(1, 2))
        starts = np.flatnonzero(np.convolve(is_occupied, np.ones(SLICE_COUNT)) == SLICE_COUNT)
        if not starts.size:
            continue
        start = int(rng.choice(starts)) - SLICE_COUNT + 1
        span, keys = slice(start, start + SLICE_COUNT), (start + KEY_OFFSETS).tolist()
        is_other = (truth[span] != 0) & (truth[span] != class_index)
        for kind, region in simulate_errors(truth[span] == class_index, rng):
            original = truth.copy()
            original[span] = np.where(is_other, truth[span], region * np.uint8(class_index))
            result = original.copy()
            result[keys] = truth[keys]
            edit = interpolate_corrections(
                result, original, class_index, 0, keys, scan.spacing, image
            )
            edit.write_into(result)
            is_changed, is_wrong = result[span] != original[span], truth[span] != original[span]
            undrawn_dice = compute_dice(is_changed[~IS_KEY], is_wrong[~IS_KEY])
            yield kind, (compute_dice(is_changed, is_wrong), undrawn_dice)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("masks", type=Path)
    parser.add_argument("--images", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    rng, scores_by_kind = np.random.default_rng(arguments.seed), defaultdict(list)
    for path in sorted(arguments.masks.iterdir()):
        for kind, scores in score_case(
            path, arguments.images and arguments.images / path.name, rng
        ):
            scores_by_kind[kind].append(scores)
    print("| Error | Trials | Mean Dice, 8 slices | At least 0.9 | Mean Dice, 5 not drawn |")
    print("|---|---|---|---|---|")
    for kind, rows in scores_by_kind.items():
        dice, undrawn_dice = np.transpose(rows)
        print(
            f"| {kind} | {len(rows)} | {dice.mean():.3f} | {np.mean(dice >= 0.9):.0%} "
            f"| {undrawn_dice.mean():.3f} |"
        )


if __name__ == "__main__":
    main()

"""Overlap and surface-distance metrics for one structure. Masks are (slice, row, column)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import spatial

from cogan.evaluation.boxes import Box, get_box_origin

DEFAULT_TOLERANCE = 1.0  # mm, or pixels where the spacing is unknown
# The title of each field of `Scores`.
METRICS = {
    "dice": "Dice",
    "iou": "IoU",
    "hd": "HD",
    "hd95": "HD95",
    "asd": "ASD",
    "surface_dice": "Surface Dice",
}


class Scores(NamedTuple):
    """Overlaps from 0 to 1, and distances in the unit of the spacing. NaN is undefined."""

    dice: float = math.nan
    iou: float = math.nan
    hd: float = math.nan  # Hausdorff distance
    hd95: float = math.nan
    asd: float = math.nan  # average symmetric surface distance
    surface_dice: float = math.nan


class Rates(NamedTuple):
    """Voxel-wise classification rates. NaN where the denominator is 0."""

    accuracy: float = math.nan
    precision: float = math.nan
    sensitivity: float = math.nan
    specificity: float = math.nan


RATES = Rates._fields


class HausdorffPoint(NamedTuple):
    """The surface voxel that is furthest from the other surface."""

    coordinates: np.ndarray  # (slice, row, column)
    distance: float


def compute_dice(first: np.ndarray, second: np.ndarray) -> float:
    """Return the Dice of two masks, pooled over their classes, or NaN if both are empty."""
    total = np.count_nonzero(first) + np.count_nonzero(second)
    return 2 * np.count_nonzero((first == second) & (first != 0)) / total if total else math.nan


def compute_rates(predicted: np.ndarray, true: np.ndarray, voxel_count: int) -> Rates:
    """Return the rates of two Boolean regions among `voxel_count` voxels with a ground truth."""
    true_positives, predicted_count, true_count = (
        int(np.count_nonzero(region)) for region in (predicted & true, predicted, true)
    )
    true_negatives = voxel_count - predicted_count - true_count + true_positives
    fractions = (
        (true_positives + true_negatives, voxel_count),
        (true_positives, predicted_count),
        (true_positives, true_count),
        (true_negatives, voxel_count - true_count),
    )
    return Rates(*(count / total if total else math.nan for count, total in fractions))


def compute_nanmean(values: Sequence[float]) -> float:
    """Return the mean of the `values` that are not NaN, or NaN if there are none."""
    defined = [value for value in values if not math.isnan(value)]
    return sum(defined) / len(defined) if defined else math.nan


def average_scores(scores: Sequence[Scores]) -> Scores:
    """Return the mean of each metric over the `scores` in which it is defined."""
    return Scores(*map(compute_nanmean, zip(*scores, strict=True)))


def _find_surface(region: np.ndarray, axes: Sequence[int]) -> np.ndarray:
    """Return the (N, 3) coordinates in `region` that lack a neighbor along one of `axes`."""
    is_interior = region.copy()  # shifted slices are several times as fast as `binary_erosion`
    for axis in axes:
        interior, neighbors = np.moveaxis(is_interior, axis, 0), np.moveaxis(region, axis, 0)
        interior[1:] &= neighbors[:-1]
        interior[:-1] &= neighbors[1:]
        interior[0] = interior[-1] = False
    return np.column_stack(np.unravel_index(np.flatnonzero(region ^ is_interior), region.shape))


@dataclass(frozen=True, eq=False)
class Comparison:
    """One structure's predicted and true Boolean regions, cropped to a box that contains both.

    Coordinates, in arguments and in results, are those of the whole volume.
    """

    predicted: np.ndarray
    true: np.ndarray
    box: Box
    volume_shape: tuple[int, ...]
    spacing: Sequence[float]
    by_slice: bool = False  # measure distances within slices: for 2D images and sparse truth

    def compute_scores(self, tolerance: float = DEFAULT_TOLERANCE) -> Scores:
        """Return the scores, with surface Dice at `tolerance`. All NaN if both are empty."""
        dice = compute_dice(self.predicted, self.true)
        if math.isnan(dice):
            return Scores()
        directed = [distances for distances in self._distances if len(distances)]
        pooled = np.concatenate(directed)
        return Scores(
            dice=dice,
            iou=dice / (2 - dice),
            hd=float(pooled.max()),
            hd95=float(max(np.percentile(distances, 95) for distances in directed)),
            asd=float(pooled.mean()),
            surface_dice=float(np.mean((pooled <= tolerance + 1e-6) & (pooled < self._diagonal))),
        )

    def compute_signed_distances(self, coordinates: np.ndarray) -> np.ndarray:
        """Return the distance to the true surface at (N, 3) `coordinates` on the predicted one.

        It is positive outside the true region and negative inside it.
        """
        if not len(coordinates):
            return np.zeros(0)
        nearest = self._trees[0].query(coordinates * self._scale)[1]
        is_inside = self.true[tuple((self._surfaces[0][nearest] - get_box_origin(self.box)).T)]
        return np.where(is_inside, -1, 1) * self._distances[0][nearest]

    def find_hausdorff_point(self) -> HausdorffPoint | None:
        """Return where the Hausdorff distance is attained, or None if it is 0."""
        distances = np.concatenate(self._distances)
        if not distances.any():
            return None
        coordinates = np.concatenate(self._surfaces)[distances.argmax()]
        return HausdorffPoint(coordinates, float(distances.max()))

    @cached_property
    def _diagonal(self) -> float:
        """The distance that is assigned when the other region is empty."""
        extent = np.multiply(self.volume_shape, self.spacing)
        return float(np.linalg.norm(extent[1:] if self.by_slice else extent))

    @cached_property
    def _scale(self) -> np.ndarray:
        """With `by_slice`, the slice spacing exceeds any distance within a slice."""
        return np.array([self._diagonal if self.by_slice else self.spacing[0], *self.spacing[1:]])

    @cached_property
    def _surfaces(self) -> list[np.ndarray]:
        """The coordinates of the voxels that have a face outside each region."""
        axes, origin = (1, 2) if self.by_slice else (0, 1, 2), get_box_origin(self.box)
        return [_find_surface(region, axes) + origin for region in (self.predicted, self.true)]

    @cached_property
    def _trees(self) -> list[spatial.KDTree]:
        # SciPy's defaults are over three times as slow where the surfaces are far apart.
        options = {"leafsize": 64, "balanced_tree": False, "compact_nodes": False}
        return [spatial.KDTree(voxels * self._scale, **options) for voxels in self._surfaces]

    @cached_property
    def _distances(self) -> list[np.ndarray]:
        """The directed distances: predicted to true, then true to predicted."""
        return [
            np.minimum(target.query(source.data)[0], self._diagonal)
            for source, target in (self._trees, self._trees[::-1])
        ]

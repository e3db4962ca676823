"""Shape-based interpolation between two Boolean regions (row, column)."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import ndimage

from cogan.editing.mask_edit import BoundingBox, find_bounding_box, pad_box

NEIGHBORHOOD = np.ones((3, 3), bool)


class ShapeBlend:
    """The signed distances of two regions, with their centroids aligned.

    A region shrinks to nothing towards an empty one. At least one must not be empty.

    Attributes:
        boundary_distance: The root mean square distance between the two aligned boundaries, which
            is the scale of the blend's error.
    """

    def __init__(
        self, first: np.ndarray, second: np.ndarray, pixel_size: Sequence[float] = (1, 1)
    ) -> None:
        self._first, self._second = compute_signed_distances(first, second, pixel_size)
        self._displacement = np.zeros(2)
        if first.any() and second.any():
            self._displacement = _compute_centroid(second) - _compute_centroid(first)
        first_distance, second_distance = self._align_distances(0.5)
        difference = (first_distance - second_distance)[abs(first_distance + second_distance) < 4]
        self.boundary_distance = float(np.sqrt(np.mean(difference**2))) if difference.size else 0.0

    def compute_distance(self, weight: float) -> np.ndarray:
        """Return the blended signed distance, with `weight` on the second region."""
        first_distance, second_distance = self._align_distances(weight)
        return (1 - weight) * first_distance + weight * second_distance

    def _align_distances(self, weight: float) -> tuple[np.ndarray, np.ndarray]:
        return (
            _shift_image(self._first, weight * self._displacement),
            _shift_image(self._second, (weight - 1) * self._displacement),
        )


def compute_signed_distances(
    first: np.ndarray, second: np.ndarray, pixel_size: Sequence[float]
) -> tuple[np.ndarray, np.ndarray]:
    """Return each region's signed distance. An empty region is the other one, fully eroded."""
    if first.any() and second.any():
        return compute_signed_distance(first, pixel_size), compute_signed_distance(
            second, pixel_size
        )
    distance = compute_signed_distance(first | second, pixel_size)
    eroded = distance - distance.max()
    return (distance, eroded) if first.any() else (eroded, distance)


def compute_signed_distance(region: np.ndarray, pixel_size: Sequence[float]) -> np.ndarray:
    """Return the distance to the boundary of `region`, positive inside.

    The unit is the shorter side of a pixel.
    """
    # Pixels on both sides of the boundary are at 0.5, so one transform serves both signs.
    padded = np.pad(region, 1, "edge")
    neighbors = padded[:-2, 1:-1], padded[2:, 1:-1], padded[1:-1, :-2], padded[1:-1, 2:]
    is_uniform = (np.stack(neighbors) == region).all(axis=0)
    distance = ndimage.distance_transform_edt(is_uniform, np.divide(pixel_size, min(pixel_size)))
    return (distance.astype(np.float32) + 0.5) * (2 * region.astype(np.float32) - 1)


def match_components(
    first: np.ndarray, second: np.ndarray, pixel_size: Sequence[float], max_gap: float
) -> Iterator[tuple[BoundingBox, np.ndarray, np.ndarray]]:
    """Yield a box and the parts of `first` and `second` in it that are one object.

    Components that overlap or touch are one object. Of the others, the nearest are paired if the
    gap between their boxes is at most `max_gap`, in the unit of `pixel_size`.
    """
    labels, _ = ndimage.label(first | second, NEIGHBORHOOD)
    boxes = dict(enumerate(ndimage.find_objects(labels), 1))
    first_labels, second_labels = (set(np.unique(labels[r]).tolist()) for r in (first, second))
    candidates = sorted(
        (_measure_gap(boxes[source], boxes[target], pixel_size), source, target)
        for source in first_labels - second_labels
        for target in second_labels - first_labels
    )
    unpaired_labels, groups = set(boxes), []
    for gap, *pair in candidates:
        if gap <= max_gap and unpaired_labels.issuperset(pair):
            unpaired_labels.difference_update(pair)
            groups.append(pair)
    for group in groups + [[label] for label in unpaired_labels]:
        region = np.logical_or.reduce([labels == label for label in group])
        box = find_bounding_box(region)
        box = pad_box(box, max(region[box].shape) // 16 + 4, region.shape)
        yield box, first[box] & region[box], second[box] & region[box]


def _measure_gap(first: BoundingBox, second: BoundingBox, pixel_size: Sequence[float]) -> float:
    gaps = [max(a.start - b.stop, b.start - a.stop, 0) for a, b in zip(first, second, strict=True)]
    return float(np.linalg.norm(np.multiply(gaps, pixel_size)))


def _compute_centroid(region: np.ndarray) -> np.ndarray:
    return np.array([indices.mean() for indices in np.nonzero(region)])


def _shift_image(image: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Shift `image` with linear interpolation, several times faster than `ndimage.shift`."""
    for axis, offset in enumerate(offsets.tolist()):
        indices, fraction = np.arange(image.shape[axis]) - int(offset // 1), offset % 1
        nearer, farther = (image.take(indices - step, axis, mode="clip") for step in (0, 1))
        image = nearer + fraction * (farther - nearer)
    return image

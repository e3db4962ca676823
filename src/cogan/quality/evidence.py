"""The numbers that segmenting a case leaves for estimating its quality, and their stored form."""

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from cogan.io.grid import OPPOSITE_DIRECTIONS, PLANE_DIRECTIONS, Grid, Plane
from cogan.schema import Field, Schema


class Feature(IntEnum):
    """The last axis of `areas`, in pixels at the working size. The order is stored."""

    PREDICTED = 0  # in the post-processed mask
    FALSE_POSITIVE = 1  # the sum of 1 - probability inside the mask
    FALSE_NEGATIVE = 2  # the sum of the probabilities under 0.5 outside it
    REMOVED = 3  # the sum of the others outside it: what post-processing deleted
    FIRST_GENERATOR = 4
    LAST_GENERATOR = 5
    GENERATOR_OVERLAP = 6
    BOUNDARY = 7  # the mask's pixels that have a 4-neighbor outside it


class Location(NamedTuple):
    """A point of a case, as fractions of its (slice, row, column) extent in `plane`."""

    plane: Plane
    fractions: tuple[float, ...]

    def get_voxel_index(self, shape: tuple[int, ...], plane: Plane) -> tuple[int, ...]:
        """Return the (slice, row, column) index in a view of `shape` in `plane`."""
        by_direction = dict(zip(PLANE_DIRECTIONS[self.plane], self.fractions, strict=True))
        by_direction |= {OPPOSITE_DIRECTIONS[d]: 1 - f for d, f in by_direction.items()}
        return tuple(
            min(int(by_direction[direction] * length), length - 1)
            for direction, length in zip(PLANE_DIRECTIONS[plane], shape, strict=True)
        )


@dataclass(frozen=True)
class StructureShape:
    """The topology of one structure's mask. Points are fractions, as in `Location`."""

    component_count: int = 0  # of the connected components that are not negligible
    center: tuple[float, ...] | None = None  # of the largest component
    fragment_center: tuple[float, ...] | None = None  # of the smallest one, if there are several
    border_point: tuple[float, ...] | None = None  # where it touches the field of view's border


@dataclass(frozen=True, eq=False)
class CaseEvidence:
    """What `cogan.inference.evidence.EvidenceAccumulator` measures on one case."""

    plane: Plane
    voxel_size: float  # at the working size: mm³ in a volume, a fraction of the image in 2D
    areas: np.ndarray  # (slice, structure, Feature)
    peak_positions: np.ndarray  # (slice, structure, 2): the least certain row and column fraction
    shapes: tuple[StructureShape, ...]
    scan_features: tuple[float, ...]  # of `compute_scan_features`

    @property
    def totals(self) -> np.ndarray:
        """`areas` summed over the slices, as (structure, Feature)."""
        return self.areas.sum(0)


@dataclass(frozen=True, eq=False)
class LabelComparison:
    """A case's mask against its labels, over the labelled voxels. Each array is by structure."""

    totals: np.ndarray  # (structure, Feature)
    true_area: np.ndarray
    overlap: np.ndarray
    slice_count: np.ndarray  # of the labelled slices on which the mask or the label has it


def compute_voxel_size(grid: Grid, voxel_count: int) -> float:
    """Return `CaseEvidence.voxel_size` for an image on `grid`, resampled to `voxel_count`."""
    extent = np.multiply(grid.get_view_shape("axial"), grid.get_view_spacing("axial"))
    return (1.0 if grid.is_2d else float(extent.prod())) / voxel_count


def _array_field(attribute: str, decimals: int = 2) -> Field:
    return Field(
        attribute,
        lambda array: np.round(np.asarray(array, float), decimals).tolist(),
        lambda stored: np.array(stored, float),
    )


SHAPE_SCHEMA = Schema(
    StructureShape,
    {
        "components": "component_count",
        "center": "center",
        "fragment_center": "fragment_center",
        "border_point": "border_point",
    },
)
EVIDENCE_SCHEMA = Schema(
    CaseEvidence,
    {
        "plane": "plane",
        "voxel_size": "voxel_size",
        "areas": _array_field("areas"),
        "peak_positions": _array_field("peak_positions", 4),
        "shapes": SHAPE_SCHEMA.as_tuple_field("shapes"),
        "scan_features": "scan_features",
    },
)

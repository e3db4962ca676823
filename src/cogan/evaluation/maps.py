"""The identities of the maps, regions and views of a review, apart from their titles."""

from enum import Enum, StrEnum, auto

from cogan.io.structures import BLUE, GREEN, ORANGE, PURPLE, SKY_BLUE, VERMILION, WHITE, YELLOW


class MapKind(StrEnum):
    """A mask that can be displayed. The screen has colors for two generators."""

    # The generators' values are their member names, by which training looks up MAP_COLORS.
    FIRST_GENERATOR = "G1"
    LAST_GENERATOR = "G2"
    INTERSECTION = auto()
    FINAL = auto()
    CURRENT = auto()
    TRUTH = auto()


class RegionKind(Enum):
    """A region of the errors view."""

    FIRST_GENERATOR_ONLY = auto()
    LAST_GENERATOR_ONLY = auto()
    FALSE_POSITIVE = auto()
    FALSE_NEGATIVE = auto()


class View(Enum):
    """A way of drawing a case's results."""

    MAPS = auto()
    OUTLINES = auto()
    ERRORS = auto()
    DISTANCE = auto()
    SURFACE = auto()
    PROBABILITY = auto()


type Titles = dict[MapKind | RegionKind, str]

LABELS_TITLE = "Labelled slices"  # of the truth of a case that has no mask files
PREDICTED_MAPS = (
    MapKind.FIRST_GENERATOR,
    MapKind.LAST_GENERATOR,
    MapKind.INTERSECTION,
    MapKind.FINAL,
)
MAP_TITLES = {
    MapKind.FIRST_GENERATOR: "G1",
    MapKind.LAST_GENERATOR: "G2",
    MapKind.INTERSECTION: "Intersection",
    MapKind.FINAL: "Prediction",
    MapKind.CURRENT: "Current mask",
    MapKind.TRUTH: "Ground truth",
}
MAP_COLORS: dict[str, str] = {
    MapKind.FIRST_GENERATOR: ORANGE,
    MapKind.LAST_GENERATOR: SKY_BLUE,
    MapKind.INTERSECTION: GREEN,
    MapKind.FINAL: PURPLE,
    MapKind.CURRENT: YELLOW,
    MapKind.TRUTH: WHITE,
}
REGION_TITLES = {
    RegionKind.FIRST_GENERATOR_ONLY: "G1 only",
    RegionKind.LAST_GENERATOR_ONLY: "G2 only",
    RegionKind.FALSE_POSITIVE: "False positive",
    RegionKind.FALSE_NEGATIVE: "False negative",
}
REGION_COLORS = {
    RegionKind.FIRST_GENERATOR_ONLY: MAP_COLORS[MapKind.FIRST_GENERATOR],
    RegionKind.LAST_GENERATOR_ONLY: MAP_COLORS[MapKind.LAST_GENERATOR],
    RegionKind.FALSE_POSITIVE: VERMILION,
    RegionKind.FALSE_NEGATIVE: BLUE,
}
VIEW_TITLES = {
    View.MAPS: "Maps",
    View.OUTLINES: "Outlines",
    View.ERRORS: "Errors",
    View.DISTANCE: "Distance",
    View.SURFACE: "3D",
    View.PROBABILITY: "Probability",
}

"""The structures to segment.

Inside the engine a mask holds class indices: 0 for background, n for the nth structure, and IGNORE
for unlabelled voxels. Label values (`Structure.value`) appear only in files.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from cogan.errors import CoganError

IGNORE = 255
MAX_STRUCTURE_COUNT = 64
RESERVED_NAMES = ("background", "ignore")  # labels that MSD and nnU-Net define themselves
HEADER_COMMENT_PREFIX = "napari-cogan structures: "

# The Okabe-Ito palette, which is distinguishable with any common color vision deficiency.
ORANGE, SKY_BLUE, GREEN, YELLOW = "#e69f00", "#56b4e9", "#009e73", "#f0e442"
BLUE, VERMILION, PURPLE, WHITE = "#0072b2", "#d55e00", "#cc79a7", "#ffffff"
PALETTE = (ORANGE, SKY_BLUE, GREEN, YELLOW, PURPLE, BLUE, VERMILION)
# Each further color has the largest CIEDE2000 distance from the earlier ones and from gray.
STRUCTURE_COLORS = (
    *PALETTE, "#8800dd", "#556600", "#bb0033", "#22ff77", "#00ffff", "#ff9988", "#9988ff",
    "#77aa00", "#ffccff", "#006655", "#776699", "#775522", "#ee00ff",
)  # fmt: skip


@dataclass(frozen=True)
class Structure:
    """A segmentation class. `value` is its label value in the user's mask files."""

    value: int
    name: str


def get_structure_color(class_index: int) -> str:
    """Return the color of the 1-based `class_index` as "#rrggbb"."""
    return STRUCTURE_COLORS[(class_index - 1) % len(STRUCTURE_COLORS)]


def get_structure_rgb(class_index: int) -> tuple[int, ...]:
    """Return the color of the 1-based `class_index` as (red, green, blue), from 0 to 255."""
    return tuple(bytes.fromhex(get_structure_color(class_index)[1:]))


def enumerate_structures(names: Sequence[str]) -> tuple[Structure, ...]:
    """Return a structure for each of `names`, with label values from 1."""
    return tuple(Structure(value, name) for value, name in enumerate(names, 1))


def normalize_name(name: str) -> str:
    """Return a comparison key for `name`, such that `left lung` equals `Left_Lung`."""
    return " ".join(name.replace("_", " ").casefold().split())


def check_structures(structures: Sequence[Structure]) -> None:
    """Raise CoganError for no or too many `structures`, or an empty, repeated or reserved name."""
    names = [normalize_name(structure.name) for structure in structures]
    if not names or not all(names):
        raise CoganError("Name each structure to segment, at least one, such as spleen.")
    if len(set(names)) < len(names):
        raise CoganError("Two structures have the same name. Give each a name of its own.")
    if reserved := [name for name in names if name in RESERVED_NAMES]:
        raise CoganError(
            f"The structure name '{reserved[0]}' is reserved by the MSD and nnU-Net formats. "
            "Choose another name."
        )
    if len(names) > MAX_STRUCTURE_COUNT:
        raise CoganError(f"{len(names)} structures is over the limit of {MAX_STRUCTURE_COUNT}.")


def rename_reserved_structures(structures: Sequence[Structure]) -> tuple[Structure, ...]:
    """Append " structure" to each name in RESERVED_NAMES, repeatedly if that name is in use."""
    unavailable = {*RESERVED_NAMES, *(normalize_name(structure.name) for structure in structures)}
    renamed = []
    for structure in structures:
        name = structure.name
        while (
            normalize_name(structure.name) in RESERVED_NAMES and normalize_name(name) in unavailable
        ):
            name += " structure"
        renamed.append(Structure(structure.value, name))
    return tuple(renamed)


def format_header_comment(structures: Sequence[Structure]) -> str:
    """Return the text that stores the values and names of `structures` in a mask's header."""
    return HEADER_COMMENT_PREFIX + json.dumps({s.value: s.name for s in structures})


def parse_header_comment(comment: str) -> tuple[Structure, ...]:
    """Invert `format_header_comment`. Any other `comment` gives no structures."""
    names = (
        json.loads(comment.removeprefix(HEADER_COMMENT_PREFIX))
        if comment.startswith(HEADER_COMMENT_PREFIX)
        else {}
    )
    return tuple(Structure(int(value), name) for value, name in names.items())

"""The anatomical direction at each edge of the canvas."""

from typing import Any

from napari.components.overlays import TextOverlay

from cogan.io.grid import OPPOSITE_DIRECTIONS, PLANE_DIRECTIONS, Plane

POSITIONS = ("top_center", "bottom_center", "middle_left", "middle_right")


def show_orientation_letters(viewer: Any, plane: Plane | None) -> None:
    """Show the letters for `plane`, or hide them if it is None."""
    overlays = viewer.canvas.overlays
    if plane is None:
        for position in POSITIONS:
            if (name := f"cogan_{position}") in overlays:
                overlays[name].visible = False
        return
    _, down, right = list(PLANE_DIRECTIONS[plane])
    letters = OPPOSITE_DIRECTIONS[down], down, OPPOSITE_DIRECTIONS[right], right
    for position, letter in zip(POSITIONS, letters, strict=True):
        if (name := f"cogan_{position}") not in overlays:
            overlays[name] = TextOverlay(
                position=position, box=False, color="#f0e442", font_size=12
            )
        overlays[name].text, overlays[name].visible = letter, True

"""The registries from which the tool bar and the keys are built: mouse tools and commands."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from qtpy.QtCore import Qt

from napari_cogan.editor.geometry import PlaneGeometry

if TYPE_CHECKING:
    from napari_cogan.editor.state import EditorState

type StatePredicate = Callable[[EditorState], bool]


@dataclass(frozen=True, eq=False)
class Option:
    """A setting of a tool: a check box if its default is a bool, a list, or else a number.

    Attributes:
        default: The initial value, or a function of the state that returns it.
        choices: The values of a list.
        limits: The smallest and the largest value of a number.
        is_length: Whether the number is in the scan's unit.
        depends_on_intensity: Whether it is reset when the intensities have another scale.
    """

    title: str
    default: Any
    tooltip: str
    choices: tuple[str, ...] = ()
    limits: tuple[float, float] = (-1e6, 1e6)
    decimal_count: int = 0
    is_length: bool = False
    depends_on_intensity: bool = False
    is_available: StatePredicate = lambda state: True


class Gesture:
    """One use of a tool in the view of `geometry`. Positions are float array coordinates."""

    def __init__(self, state: EditorState, geometry: PlaneGeometry) -> None:
        self.state, self.geometry, self.case = state, geometry, state.open_case
        self.class_index = state.class_index
        self.vertices: list[np.ndarray] = []  # of the outline that the view draws

    def set_buttons(self, button: Qt.MouseButton, modifiers: Qt.KeyboardModifier) -> None:
        """Receive the `button` and the `modifiers` that start the gesture."""

    def press(self, position: np.ndarray) -> None:
        """Handle a press of the left button."""
        self.drag(position)

    def drag(self, position: np.ndarray) -> None:
        """Handle a move with the left button down."""

    def release(self, is_click: bool) -> None:
        """Handle the release. The gesture receives further presses until it is finished."""
        self.finish()

    def finish(self) -> None:
        self.state.end_gesture()


@dataclass(frozen=True)
class MouseTool:
    """What the left button does.

    Attributes:
        action: A function that creates the gesture, or the display setting that a drag changes.
        hint: One line of instructions, in which `{structure}` is the selected structure's name.
        radius_option: The option that gives the radius of the cursor circle.
        is_prompt: Whether it takes the right button too, and may start while prompts are pending.
    """

    title: str
    key: str
    hint: str
    action: Callable[[EditorState, PlaneGeometry], Gesture] | Literal["pan", "window"]
    options: tuple[Option, ...] = ()
    radius_option: Option | None = None
    is_edit: bool = True
    is_prompt: bool = False
    is_available: StatePredicate = lambda state: True


@dataclass(frozen=True)
class Command:
    """A button, or an entry of the menu button titled `menu`, that calls `run` at once."""

    title: str
    key: str
    tooltip: str
    run: Callable[[EditorState], object]
    menu: str = ""
    is_available: StatePredicate = lambda state: True
    is_enabled: StatePredicate = lambda state: True


# Both are by name, in the order of their buttons.
MOUSE_TOOLS: dict[str, MouseTool] = {}
COMMANDS: dict[str, Command] = {}

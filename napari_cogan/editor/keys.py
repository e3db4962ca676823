"""The editor's keyboard shortcuts."""

from collections.abc import Callable
from functools import partial

from qtpy.QtCore import Qt
from qtpy.QtGui import QKeyEvent, QKeySequence

from napari_cogan.editor.options import scale_radius
from napari_cogan.editor.registry import COMMANDS, MOUSE_TOOLS
from napari_cogan.editor.slice_canvas import SliceCanvas
from napari_cogan.editor.tool_bar import ToolBar

SLICE_STEPS = {"Up": 1, "Right": 1, "Down": -1, "Left": -1, "PgUp": 10, "PgDown": -10}
MODIFIER_PREFIXES = {
    Qt.KeyboardModifier.ControlModifier: "Ctrl+",
    Qt.KeyboardModifier.AltModifier: "Alt+",
    Qt.KeyboardModifier.MetaModifier: "Meta+",
    Qt.KeyboardModifier.ShiftModifier: "Shift+",
}


def format_key(event: QKeyEvent) -> str:
    """Return the name of the shortcut in `event`, such as "Ctrl+Shift+Z"."""
    name = QKeySequence(event.key()).toString()
    if len(name) == 1 and not name.isalpha() and event.text() == name:
        return name  # some keyboard layouts need Shift or AltGr for digits and brackets
    modifiers = event.modifiers()
    return "".join(text for flag, text in MODIFIER_PREFIXES.items() if modifiers & flag) + name


def build_key_map(tool_bar: ToolBar, canvas: SliceCanvas) -> dict[str, Callable[[], object]]:
    """Return the callback for each shortcut. Those of a view act on `canvas`."""
    state = canvas.state
    key_map: dict[str, Callable[[], object]] = {
        "V": tool_bar.toggle_mask,
        "Q": tool_bar.select_next_window_preset,
        "F": canvas.fit_view,
        "[": partial(scale_radius, state, -1),
        "]": partial(scale_radius, state, 1),
        "-": partial(state.set_class_index, state.class_index - 1),
        "=": partial(state.set_class_index, state.class_index + 1),
        "Ctrl+Y": partial(COMMANDS["redo"].run, state),
    }
    for class_index in range(1, 11):
        key_map[str(class_index % 10)] = partial(state.set_class_index, class_index)
    for name, tool in MOUSE_TOOLS.items():
        if tool.is_available(state):
            key_map[tool.key] = partial(tool_bar.select_tool, name)
    for command in COMMANDS.values():
        if command.key and command.is_available(state):
            key_map[command.key] = partial(command.run, state)
    if state.is_volume:
        key_map["M"] = partial(state.toggle_maximized, canvas.plane)
        for key, step_count in SLICE_STEPS.items():
            key_map[key] = partial(state.move_slice, canvas.plane, step_count)
    if state.prompts.is_busy:
        key_map["Esc"] = state.prompts.stop_work
    if state.prompts.has_pending_prompts:
        key_map["Ctrl+Z"] = state.prompts.cancel_prompts
    if state.gesture:
        key_map["Esc"] = key_map["Ctrl+Z"] = state.end_gesture
        # While an outline is open, Enter must not approve the patient.
        key_map["Return"] = key_map["Enter"] = state.gesture.finish
    return key_map

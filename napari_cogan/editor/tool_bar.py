"""The editor's tool bar, built from the registries."""

from functools import partial

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QAction, QPushButton, QSizePolicy, QWidget

from cogan.io.structures import get_structure_color
from napari_cogan.editor.option_control import OptionControl
from napari_cogan.editor.registry import COMMANDS, MOUSE_TOOLS, Command
from napari_cogan.editor.state import EditorState
from napari_cogan.editor.wrapping_row import WrappingRow
from napari_cogan.widgets.basic import (
    create_button,
    create_color_icon,
    create_column,
    create_combo_box,
    create_label,
    create_menu_button,
)

CUSTOM_PRESET = "Custom"
STRUCTURE_BOX_WIDTH, DISPLAY_BOX_WIDTH, OPTION_ROW_HEIGHT = 155, 120, 28


class ToolBar(QWidget):
    """Three rows: the mouse tools, the commands and display settings, and the tool's options."""

    def __init__(self, state: EditorState) -> None:
        super().__init__()
        self._state = state
        self.structure_box = create_combo_box(
            lambda: state.set_class_index(self.structure_box.currentIndex() + 1)
        )
        self.structure_box.setToolTip("The structure to edit (1 to 9, - and =)")
        self.structure_box.setMaxVisibleItems(24)
        self.structure_box.setFixedWidth(STRUCTURE_BOX_WIDTH)
        self.tool_buttons = {
            name: create_button(
                tool.title,
                partial(self.select_tool, name),
                f"{tool.hint.format(structure='the structure')} ({tool.key})",
            )
            for name, tool in MOUSE_TOOLS.items()
        }
        self.mask_button = create_button("Mask", self.toggle_mask, "Show or hide the mask (V)")
        for button in (*self.tool_buttons.values(), self.mask_button):
            button.setCheckable(True)
        self._command_buttons: dict[str, QPushButton] = {}  # by title
        self.command_controls = {name: self._add_command(c) for name, c in COMMANDS.items()}
        self.preset_box = create_combo_box(
            lambda: state.set_attributes(window=self._get_presets()[self.preset_box.currentIndex()])
        )
        self.preset_box.setToolTip("Window presets (Q)")
        self.channel_box = create_combo_box(
            lambda: state.set_channel(self.channel_box.currentIndex())
        )
        for box in (self.preset_box, self.channel_box):
            box.setMaximumWidth(DISPLAY_BOX_WIDTH)
            box.setMinimumContentsLength(10)
        self.window_label = create_label(wrap=False)
        self.window_label.setFixedWidth(DISPLAY_BOX_WIDTH)  # its text must not rewrap the row
        self.option_controls = {
            option: OptionControl(state, option)
            for option in dict.fromkeys(o for tool in MOUSE_TOOLS.values() for o in tool.options)
        }
        self.hint_label = create_label(wrap=False)
        option_row: list[QWidget] = [state.prompt_controls, *self.option_controls.values()]
        for widget in (self.hint_label, *option_row):
            widget.setFixedHeight(OPTION_ROW_HEIGHT)  # so that no tool shifts the views
        # It never wraps, so that a new text cannot shift the views during a stroke.
        self.hint_label.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        display_controls = self.mask_button, self.preset_box, self.channel_box, self.window_label
        create_column(
            self,
            WrappingRow(self.structure_box, *self.tool_buttons.values()),
            WrappingRow(*self._command_buttons.values(), *display_controls),
            WrappingRow(*option_row, self.hint_label, gap=8),
            margin=4,
        )
        state.case_changed.connect(self._list_choices)
        state.changed.connect(self._update_controls)

    def select_tool(self, name: str) -> None:
        """Give the left mouse button to the tool `name`."""
        self._state.end_gesture()
        self._state.set_attributes(tool_name=name, status_text="")
        self._state.prompts.set_selected(MOUSE_TOOLS[name].is_prompt)
        if MOUSE_TOOLS[name].is_prompt:
            self._state.prompt_controls.offer_download_once()

    def toggle_mask(self) -> None:
        self._state.set_attributes(is_mask_visible=not self._state.is_mask_visible)

    def select_next_window_preset(self) -> None:
        presets = self._get_presets()
        index = self.preset_box.currentIndex() + 1
        self._state.set_attributes(window=presets[index if index < len(presets) else 0])

    def _get_presets(self) -> list[tuple[float, float]]:
        return list(self._state.get_window_presets().values())

    def _add_command(self, command: Command) -> QPushButton | QAction:
        buttons, run = self._command_buttons, partial(command.run, self._state)
        if not command.menu:
            tooltip = f"{command.tooltip} ({command.key})"
            buttons[command.title] = create_button(command.title, run, tooltip)
            return buttons[command.title]
        if command.menu not in buttons:
            buttons[command.menu] = create_menu_button(command.menu, {})
            buttons[command.menu].setToolTip(command.tooltip)
            buttons[command.menu].setProperty("hasMenu", True)
        return buttons[command.menu].menu().addAction(f"{command.title}\t{command.key}", run)

    def _list_choices(self) -> None:
        state = self._state
        if not state.case:
            return
        for box in (self.structure_box, self.preset_box, self.channel_box):
            box.clear()
        for class_index, structure in enumerate(state.case.structures, 1):
            icon = create_color_icon(get_structure_color(class_index))
            self.structure_box.addItem(icon, f"{class_index}  {structure.name}")
        view = self.structure_box.view()
        view.setMinimumWidth(view.sizeHintForColumn(0) + 30)
        view.setTextElideMode(Qt.TextElideMode.ElideRight)
        self.preset_box.addItems([*state.get_window_presets(), CUSTOM_PRESET])
        self.preset_box.model().item(self.preset_box.count() - 1).setEnabled(False)
        channel_count = len(state.case.scan.pixels)
        self.channel_box.addItems(f"Channel {index + 1}" for index in range(channel_count))
        self.channel_box.setVisible(channel_count > 1)
        if not MOUSE_TOOLS[state.tool_name].is_available(state):
            state.tool_name = next(n for n, t in MOUSE_TOOLS.items() if t.is_available(state))
        self._update_controls()

    def _update_controls(self) -> None:
        state = self._state
        self.setEnabled(state.case is not None)
        tool = MOUSE_TOOLS[state.tool_name]
        for option, control in self.option_controls.items():
            is_visible = bool(state.case and option in tool.options and option.is_available(state))
            control.setVisible(is_visible)
            if is_visible:
                control.show_value()
        self.hint_label.setText(self._get_hint())
        if not state.case:
            return
        for name, button in self.tool_buttons.items():
            button.setChecked(name == state.tool_name)
            button.setVisible(MOUSE_TOOLS[name].is_available(state))
        for name, control in self.command_controls.items():
            command = COMMANDS[name]
            control.setEnabled(command.is_enabled(state))
            button = self._command_buttons[command.menu or command.title]
            button.setVisible(command.is_available(state))
        self.mask_button.setChecked(state.is_mask_visible)
        self.structure_box.setCurrentIndex(state.class_index - 1)
        self.channel_box.setCurrentIndex(state.channel)
        presets, (low, high) = self._get_presets(), state.window
        self.preset_box.setCurrentIndex(
            presets.index((low, high)) if (low, high) in presets else len(presets)
        )
        precision = ".0f" if high - low >= 50 else ".3g"
        self.window_label.setText(f"W {high - low:{precision}}  L {(low + high) / 2:{precision}}")

    def _get_hint(self) -> str:
        state, tool = self._state, MOUSE_TOOLS[self._state.tool_name]
        if not state.case:
            return ""
        if state.case.is_tool_running:
            return "Working…"
        if state.read_only_message is not None:
            return state.read_only_message
        name = state.case.get_structure_name(state.class_index)
        prompt_hint = state.prompts.get_hint(name)
        status_text = "" if state.prompts.progress else state.status_text
        return status_text or prompt_hint or tool.hint.format(structure=name)

"""The Label step's controls: napari's drawing modes, the engine's tools, and window presets."""

from functools import partial

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QGridLayout, QSlider, QWidget

from cogan.editing.tools import TOOLS
from cogan.io.scan import CT_WINDOWS, get_window_range
from cogan.io.structures import get_structure_color
from napari_cogan.editor.state import FULL_RANGE_PRESET
from napari_cogan.panels.label_prompts import LabelPrompts
from napari_cogan.prompting import controller, propagator
from napari_cogan.viewing.painter import Painter
from napari_cogan.widgets.basic import (
    create_button,
    create_color_icon,
    create_column,
    create_combo_box,
    create_label,
    create_menu_button,
    create_row,
)
from napari_cogan.workspace import Workspace

MODE_TITLES = {
    "paint": "Brush (B)",
    "erase": "Eraser (E)",
    "polygon": "Polygon (3)",
    "pan_zoom": "Move (Z)",
}
COLUMN_COUNT = 4


class ToolPalette(QWidget):
    """A button for each drawing mode and each entry of `TOOLS`, which act through `painter`."""

    def __init__(self, workspace: Workspace, painter: Painter, prompts: LabelPrompts) -> None:
        super().__init__()
        self._workspace, self._painter, self._prompts = workspace, painter, prompts
        handle_errors = workspace.wrap_with_error_handler
        self.structure_box = create_combo_box(
            lambda: self._set_layer_attribute("selected_label", self.structure_box.currentData())
        )
        self.structure_box.setToolTip("The structure to paint (- and =)")
        self._size_slider = QSlider(
            Qt.Orientation.Horizontal, minimum=1, focusPolicy=Qt.FocusPolicy.TabFocus
        )
        self._size_slider.valueChanged.connect(partial(self._set_layer_attribute, "brush_size"))
        self.mode_buttons = {
            mode: create_button(title, partial(self._select_mode, mode))
            for mode, title in MODE_TITLES.items()
        }
        self._window_button = create_button(
            "Window (W)", self.select_window_tool, "Drag on the image to set window and level"
        )
        self.tool_buttons = {
            name: create_button(
                f"{tool.title} ({tool.key})",
                handle_errors(partial(painter.run_tool, tool)),
                tool.tooltip,
            )
            for name, tool in TOOLS.items()
        }
        self.undo_button = create_button(
            "Undo", handle_errors(lambda: painter.ensure_layer().undo()), "Ctrl+Z"
        )
        self.prompt_button = create_button(
            f"{controller.TOOL_TITLE} ({controller.TOOL_KEY})",
            handle_errors(self.select_prompt_tool),
            controller.TOOL_HINT.format(structure="the structure"),
        )
        self.propagate_button = create_menu_button(
            propagator.MENU_TITLE,
            {
                f"{extent.title}\t{extent.key}": handle_errors(
                    lambda extent=extent: prompts.propagate_structure(extent)
                )
                for extent in propagator.EXTENTS.values()
            },
        )
        self.propagate_button.setToolTip(propagator.MENU_TOOLTIP)
        checkable_buttons = [self.prompt_button, *self.mode_buttons.values(), self._window_button]
        grid = QGridLayout(spacing=3)
        for index, button in enumerate(
            [
                *checkable_buttons,
                *self.tool_buttons.values(),
                self.propagate_button,
                self.undo_button,
            ]
        ):
            button.setCheckable(button in checkable_buttons)
            grid.addWidget(button, *divmod(index, COLUMN_COUNT))
        self.preset_box = create_combo_box(self._apply_window_preset)
        self.preset_box.setToolTip("Window presets (Q)")
        size_label, window_label = (create_label(text, wrap=False) for text in ("Size", "Window"))
        create_column(
            self,
            create_row(
                self.structure_box, size_label, self._size_slider, window_label, self.preset_box
            ),
            grid,
            prompts,
        )
        painter.changed.connect(self._update_controls)
        workspace.study_changed.connect(self._list_structures)
        workspace.case_changed.connect(self._list_window_presets)

    def select_prompt_tool(self) -> None:
        """Give the mouse to boxes, clicks and scribbles."""
        self._select_mode("pan_zoom")
        self._prompts.attach_to_canvas()
        self._prompts.controller.set_selected(self._painter.layer is not None)
        self._update_controls()
        self._prompts.controls.offer_download_once()

    def select_window_tool(self) -> None:
        """Make a left drag set the display window and level."""
        self._select_mode("pan_zoom")
        self._workspace.canvas.is_window_level_mode = True
        self._update_controls()

    def select_next_window_preset(self) -> None:
        preset_count = max(self.preset_box.count(), 1)
        self.preset_box.setCurrentIndex((self.preset_box.currentIndex() + 1) % preset_count)
        self._apply_window_preset()

    def _select_mode(self, mode: str) -> None:
        self._workspace.canvas.is_window_level_mode = False
        self._prompts.controller.set_selected(False)
        self._set_layer_attribute("mode", mode)

    def _set_layer_attribute(self, name: str, value: object) -> None:
        if self._workspace.slice_key:
            setattr(self._painter.ensure_layer(), name, value)
            self._painter.set_visible(True)
        self._update_controls()

    def _update_controls(self) -> None:
        if (layer := self._painter.layer) is None:
            return
        # napari's Z would change nothing while the prompt or window tool uses that mode.
        layer.bind_key("Z", lambda _: self._select_mode("pan_zoom"), overwrite=True)
        canvas = self._workspace.canvas
        canvas.is_window_level_mode &= layer.mode == "pan_zoom"
        self._window_button.setChecked(canvas.is_window_level_mode)
        prompts = self._prompts.controller
        prompts.set_selected(prompts.is_selected and layer.mode == "pan_zoom")
        self.prompt_button.setChecked(prompts.is_selected)
        self.propagate_button.setEnabled(len(layer.data) > 1)
        has_own_tool = canvas.is_window_level_mode or prompts.is_selected
        for mode, button in self.mode_buttons.items():
            button.setChecked(layer.mode == mode and not has_own_tool)
        if layer.selected_label:
            self.structure_box.setCurrentIndex(layer.selected_label - 1)
        self._size_slider.blockSignals(True)
        self._size_slider.setMaximum(max(layer.data.shape[1:]) // 6 + 4)
        self._size_slider.setValue(int(layer.brush_size))
        self._size_slider.blockSignals(False)

    def _list_structures(self) -> None:
        self.structure_box.clear()
        study = self._workspace.study
        for class_index, structure in enumerate(study.structures if study else (), 1):
            icon = create_color_icon(get_structure_color(class_index))
            self.structure_box.addItem(icon, structure.name, class_index)

    def _list_window_presets(self) -> None:
        scan = self._workspace.scan
        names = [*(CT_WINDOWS if scan and scan.is_ct else ()), FULL_RANGE_PRESET]
        if self.preset_box.count() != len(names):
            self.preset_box.clear()
            self.preset_box.addItems(names)

    def _apply_window_preset(self) -> None:
        if scan := self._workspace.scan:
            preset = CT_WINDOWS.get(self.preset_box.currentText())
            self._workspace.canvas.set_window(
                *(get_window_range(*preset) if preset else scan.intensity_ranges[0])
            )

"""Step 2: painting and confirming slices."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from qtpy.QtCore import Qt, QTimer
from qtpy.QtWidgets import QApplication, QCheckBox, QProgressBar, QWidget

from cogan.editing.tools import TOOLS
from cogan.io.structures import GREEN, ORANGE, SKY_BLUE
from cogan.study.annotations import SliceKey
from cogan.study.labels import Label
from napari_cogan.labelling_controller import LabellingController
from napari_cogan.panels.label_prompts import LabelPromptHost, LabelPrompts
from napari_cogan.panels.label_tabs import LabelTabs
from napari_cogan.panels.tool_palette import ToolPalette
from napari_cogan.prompting.controller import TOOL_KEY
from napari_cogan.prompting.propagator import EXTENTS
from napari_cogan.viewing.painter import TOOL_JOB, Painter
from napari_cogan.widgets.basic import (
    create_button,
    create_column,
    create_combo_box,
    create_label,
    create_row,
)
from napari_cogan.widgets.strip import SliceStrip
from napari_cogan.workspace import Workspace

TAB_UPDATE_DELAY_MS = 300  # so that the next slice is displayed first
# (height, color) in the slice strip. The heights differ for readers with color blindness.
CONFIRMED_BAR, DRAFT_BAR, EMPTY_BAR = (1.0, GREEN), (0.65, ORANGE), (0.3, SKY_BLUE)
SLICE_STEPS = {"Then: suggested": 0, "Then: slice + 1": 1, "Then: slice − 1": -1}
ORDER_BOX_WIDTH = 165


class Shortcut(NamedTuple):
    description: str
    action: Callable[[], object]


class LabelPanel(QWidget):
    """The Label step of the study in `workspace`."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace, handle_errors = workspace, workspace.wrap_with_error_handler
        self.painter = Painter(workspace)
        self.controller = LabellingController(workspace, self.painter)
        self.order_box = create_combo_box(items=SLICE_STEPS.items())
        host = LabelPromptHost(workspace, self.painter, self.controller, self.order_box.currentData)
        self.prompts = LabelPrompts(workspace, self.painter, host)
        self.controller.changed.connect(self.prompts.controller.prefetcher.restart)
        self.tools = ToolPalette(workspace, self.painter, self.prompts)
        self._should_select_prompt_tool = True  # at the next case, if the model is installed
        self._is_active = False
        self._labels: dict[SliceKey, Label] = {}
        self._draft_keys: list[SliceKey] = []
        self.shortcuts = self._build_shortcuts()
        descriptions = {key: shortcut.description for key, shortcut in self.shortcuts.items()}
        self.tabs = LabelTabs(workspace, self.controller, self.painter, descriptions)
        self._tab_timer = QTimer(self, singleShot=True, interval=TAB_UPDATE_DELAY_MS)
        self._tab_timer.timeout.connect(self._update_tabs)

        self.counter_label = create_label(role="heading", wrap=False)
        self._progress_bar = QProgressBar(textVisible=False, maximumHeight=14)
        self.train_button = create_button(
            "Go to Train", lambda: workspace.step_requested.emit("Train")
        )
        self.position_label, self.status_label = create_label(), create_label()
        self.strip = SliceStrip("Green: confirmed. Blue: confirmed empty. Orange: not confirmed.")
        self.strip.slice_selected.connect(workspace.canvas.set_slice_index)
        actions = {key: handle_errors(shortcut.action) for key, shortcut in self.shortcuts.items()}
        self.confirm_button = create_button("Confirm (K)", actions["K"], primary=True)
        self.empty_button = create_button("Empty (Y)", actions["Y"], "Nothing to mark")
        self.proposal_checkbox = QCheckBox(checked=True, focusPolicy=Qt.FocusPolicy.TabFocus)
        self.proposal_checkbox.toggled.connect(self.controller.set_proposals_enabled)
        self.order_box.setToolTip("Where Confirm, Empty and Next go (or Shift+K, Ctrl+K)")
        self.order_box.setFixedWidth(ORDER_BOX_WIDTH)
        button_row = create_row(
            self.confirm_button,
            self.empty_button,
            create_button("Next (N)", actions["N"], "Go on without confirming"),
            create_button("Back (U)", actions["U"]),
        )
        button_row.setStretch(0, 1)
        layout = create_column(
            self,
            create_row(self.counter_label, self._progress_bar, self.train_button),
            self.position_label,
            create_row(self.strip, self.order_box),
            self.status_label,
            button_row,
            self.tools,
            self.proposal_checkbox,
            self.tabs,
            margin=6,
        )
        layout.setStretchFactor(self.tabs, 1)
        workspace.study_changed.connect(self._reload_labels)
        workspace.study_changed.connect(partial(setattr, self, "_should_select_prompt_tool", True))
        workspace.labels_changed.connect(self._reload_labels)
        workspace.case_changed.connect(self._show_case)
        for signal in (workspace.slice_changed, self.painter.changed, self.controller.changed):
            signal.connect(self._update_slice_status)

    def set_active(self, is_active: bool) -> None:
        """Bind the shortcuts and show the paint layer, or unbind and hide them."""
        if is_active == self._is_active:
            return
        self._is_active = is_active
        for key, shortcut in self.shortcuts.items():
            handler = _create_key_handler(self._workspace.wrap_with_error_handler(shortcut.action))
            self._workspace.viewer.bind_key(key, handler if is_active else None, overwrite=True)
        self._workspace.canvas.is_window_level_mode = False
        if not is_active:
            self._should_select_prompt_tool |= self.prompts.controller.is_selected
            self.prompts.controller.set_selected(False)
            self.prompts.controller.reset_case()
        self.painter.set_visible(is_active)
        self.controller.set_active(is_active)
        if is_active:
            self._workspace.canvas.ensure_default_axes()
            self._reload_labels()
            self._select_initial_tool()
            if not self._workspace.case and not self.controller.is_changing_slice:
                self.controller.open_next_slice()

    def confirm_slice(self, as_empty: bool = False, step: int | None = None) -> None:
        """Confirm the displayed slice, cleared if `as_empty`, and open the next one.

        `step` is the offset of the next slice's index. By default it is the one in `order_box`.
        """
        # A quick key press must not confirm a slice, or a tool's edit, that is not displayed yet.
        if self.controller.is_changing_slice or self._workspace.jobs.get(TOOL_JOB):
            return
        self.prompts.check_idle()
        self._workspace.jobs.throttle_training()
        self.painter.confirm_slice(as_empty)
        self._workspace.show_info("")
        self._open_next_slice(step)

    def shut_down(self) -> None:
        """Save the drafts, unbind the shortcuts and remove the paint layer."""
        self.painter.save_drafts()
        self.set_active(False)
        self.prompts.detach_from_canvas()
        self.painter.close()

    def _build_shortcuts(self) -> dict[str, Shortcut]:
        """Return the shortcuts by key. None is one of napari's for a Labels layer."""
        return {
            "K": Shortcut("Confirm and go on", self.confirm_slice),
            "Y": Shortcut("Mark empty and go on", partial(self.confirm_slice, as_empty=True)),
            "N": Shortcut("Go on without confirming", self._open_next_slice),
            "Shift+K": Shortcut("Confirm, then one slice up", partial(self.confirm_slice, step=1)),
            "Ctrl+K": Shortcut(
                "Confirm, then one slice down", partial(self.confirm_slice, step=-1)
            ),
            "U": Shortcut("Back to the last slice", self.controller.open_previous_slice),
            TOOL_KEY: Shortcut("Box, click or scribble", self.tools.select_prompt_tool),
            **{
                extent.key: Shortcut(
                    extent.title, partial(self.prompts.propagate_structure, extent)
                )
                for extent in EXTENTS.values()
            },
            "W": Shortcut("Window and level, by dragging", self.tools.select_window_tool),
            "Q": Shortcut("Next window preset", self.tools.select_next_window_preset),
        } | {
            tool.key: Shortcut(tool.tooltip, partial(self.painter.run_tool, tool))
            for tool in TOOLS.values()
        }

    def _open_next_slice(self, step: int | None = None) -> None:
        self.controller.open_next_slice(step or self.order_box.currentData())

    def _select_initial_tool(self) -> None:
        if self._should_select_prompt_tool and self.painter.layer is not None:
            self._should_select_prompt_tool = False
            if self._workspace.prompts.has_weights:
                self.tools.select_prompt_tool()

    def _show_case(self) -> None:
        if self._is_active:
            self.painter.set_visible(True)
            self._select_initial_tool()
        scan = self._workspace.scan
        self.order_box.setVisible(bool(scan and scan.shape[0] > 1))
        self._update_strip()
        self._tab_timer.start()

    def _reload_labels(self) -> None:
        if not (study := self._workspace.study):
            return
        self._labels, self._draft_keys = study.read_plane_labels(), study.list_plane_drafts()
        label_count, goal = len(study.read_training_labels()), study.goal
        self.counter_label.setText(f"{label_count} / {goal}")
        self._progress_bar.setValue(min(100 * label_count // max(goal, 1), 100))
        self.train_button.setVisible(label_count >= goal)
        self._update_strip()
        self._update_slice_status()
        self._tab_timer.start()

    def _update_tabs(self) -> None:
        if self._workspace.study and self._is_active:
            self.tabs.update_tabs(self._labels, self._draft_keys)

    def _update_strip(self) -> None:
        case, scan = self._workspace.case, self._workspace.scan
        if case and scan:
            bars = {
                key: EMPTY_BAR if label.is_empty else CONFIRMED_BAR
                for key, label in self._labels.items()
            } | dict.fromkeys(self._draft_keys, DRAFT_BAR)
            self.strip.set_bars(
                scan.shape[0],
                {key.slice_index: bar for key, bar in bars.items() if key.case_name == case.name},
            )

    def _update_slice_status(self) -> None:
        key = self._workspace.slice_key
        self.position_label.setText(self._workspace.position_text)
        self.strip.set_slice_index(self._workspace.slice_index)
        self.status_label.setText(self._get_status_text(key) if key else "")
        self.confirm_button.setText(self._get_confirm_text())
        self.proposal_checkbox.setText(self._get_proposal_text())

    def _get_proposal_text(self) -> str:
        if not self.controller.are_proposals_enabled:
            return "Propose masks"
        if self.controller.is_training_proposal_model:
            return "Propose masks: learning from your labels"
        state = "ready" if self.controller.has_model else "after the first few slices"
        return f"Propose masks: {state}"

    def _get_confirm_text(self) -> str:
        return "Accept (K)" if self.painter.has_unedited_proposal else "Confirm (K)"

    def _get_status_text(self, key: SliceKey) -> str:
        study, label = self._workspace.study, self._labels.get(key)
        if study and (status := study.states.read_state(key.case_name).status).is_final:
            return f"This patient is {status}. To change its mask, reopen it in Review."
        info = study.masks.read_info(key.case_name) if study else None
        is_superseded = info and (not label or label.id in info.superseded_label_ids)
        if is_superseded and key not in self._draft_keys:
            return "The mask from Review. Confirm a slice to train on it, or approve them all."
        if study and label and label.unknown_classes and key not in self._draft_keys:
            class_indices = sorted(label.unknown_classes)
            names = ", ".join(study.structures[index - 1].name for index in class_indices)
            return f"Confirmed without {names}. Paint what is missing: K confirms all structures."
        if study and key.case_name in study.held_out_case_names:
            return "Held out: labels of this patient are never trained on."
        if key in self._draft_keys:
            return "Changed: confirm it again." if label else "Draft: saved, but not confirmed."
        if label:
            return "Confirmed empty." if label.is_empty else "Confirmed."
        if self.painter.has_unedited_proposal:
            subject = "Proposal" if self.painter.mask.any() else "Proposal: nothing here"
            return f"{subject}. Accept it, or correct it."
        return "Unlabelled. Paint every structure, or mark it empty."


def _create_key_handler(action: Callable[[], object]) -> Callable[[object], None]:
    def handle_key(viewer: object) -> None:  # napari needs a named function, so not a partial
        if QApplication.mouseButtons() == Qt.MouseButton.NoButton:  # not during a stroke
            action()

    return handle_key

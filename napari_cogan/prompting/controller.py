"""The prompt tool: it answers prompts in order, each on the slice on which it was given."""

from collections import deque
from collections.abc import Sequence
from functools import partial

import numpy as np
from qtpy.QtCore import QObject, QTimer, Signal

from cogan.editing.tools import EditContext
from cogan.prompts.inputs import Prompt
from cogan.tasks import Progress
from napari_cogan.prompting.host import PromptHost, get_masked_image, is_case_open
from napari_cogan.prompting.prefetcher import EmbeddingPrefetcher
from napari_cogan.prompting.propagator import Propagator
from napari_cogan.prompting.service import PromptService

TOOL_TITLE, TOOL_KEY = "Box/click", "A"
TOOL_HINT = "Drag a box around {structure}. Click adds, right-click removes, Shift+drag scribbles."
GROW_HINT = "No model, so a click grows {structure}. Right-click or right-drag removes."
BUSY_HINT_DELAY_MS = 250  # so that the hint does not flicker at each click

type TargetKey = tuple[int, int, int]  # axis, slice index, class index


class PromptController(QObject):
    """The prompts on the open case of `host`.

    Applied prompts are stored under the region that they produced. So undo and redo bring back the
    prompts of each step, and any other edit of the structure starts a new series.
    """

    changed = Signal()  # the prompts, the hint or the progress

    def __init__(self, service: PromptService, host: PromptHost) -> None:
        super().__init__()
        self.service, self._host = service, host
        self.is_selected = False
        self.propagator = Propagator(service, host)
        self.prefetcher = EmbeddingPrefetcher(
            service, host, lambda: self.is_selected and not self.is_busy
        )
        self._job_name = f"answer prompt {id(self)}"
        self._pending: deque[tuple[EditContext, Prompt]] = deque()
        self._applied: dict[TargetKey, dict[bytes, tuple[Prompt, ...]]] = {}
        self._busy_timer = QTimer(self, singleShot=True, interval=BUSY_HINT_DELAY_MS)
        for signal in (self._busy_timer.timeout, self.propagator.changed, service.changed):
            signal.connect(self.changed)
        for signal in (self.propagator.changed, service.changed):
            signal.connect(self.prefetcher.restart)

    @property
    def has_pending_prompts(self) -> bool:
        return bool(self._pending)

    @property
    def is_busy(self) -> bool:
        """Whether an edit is still to come."""
        return bool(self._pending or self.propagator.progress)

    @property
    def progress(self) -> Progress | None:
        """The progress of the propagation or of the download, if either is running."""
        return self.propagator.progress or self.service.progress

    def get_hint(self, structure_name: str) -> str:
        """Return what is running, else the instructions if the tool is selected, else ""."""
        if progress := self.progress:
            return progress.stage
        if self._pending and not self._busy_timer.isActive():
            is_loading = self.service.has_weights and not self.service.is_loaded
            return f"{'Starting the model' if is_loading else 'Reading the slice'}… Esc cancels."
        hint = TOOL_HINT if self.service.has_weights else GROW_HINT
        return hint.format(structure=structure_name) if self.is_selected else ""

    def get_prompts(self, context: EditContext) -> list[Prompt]:
        """Return the applied and the pending prompts on the slice and structure of `context`."""
        key = _get_target_key(context)
        pending = [prompt for target, prompt in self._pending if _get_target_key(target) == key]
        return [*self._get_applied_prompts(context), *pending]

    def set_selected(self, is_selected: bool) -> None:
        """Set whether the tool has the mouse. Slices are encoded ahead only while it has."""
        if is_selected != self.is_selected:
            self.is_selected, self.prefetcher.has_failed = is_selected, False
            self.prefetcher.restart()
            self.changed.emit()

    def add_prompt(self, context: EditContext, prompt: Prompt) -> None:
        """Apply `prompt` to the slice of `context` as one undo step, after those before it."""
        self._pending.append((context, prompt))
        self.prefetcher.restart()
        if len(self._pending) == 1:
            self._busy_timer.start()
            self._answer_next_prompt()

    def cancel_prompts(self) -> None:
        """Discard the prompts that have not been answered."""
        self._pending.clear()
        self.service.jobs.cancel(self._job_name)
        self._answer_next_prompt()

    def stop_work(self) -> None:
        """Discard the pending prompts, and end the propagation with the slices so far."""
        self.cancel_prompts()
        self.propagator.request_stop()

    def reset_case(self) -> None:
        """Forget all prompts and cancel all work, because the case closes."""
        if self.is_busy:
            self.service.jobs.error_reported.emit(
                "A box, click or carry was cancelled: you left before it had finished.", False
            )
        self._applied.clear()
        self.propagator.cancel()
        self.cancel_prompts()

    def _get_applied_prompts(self, context: EditContext) -> tuple[Prompt, ...]:
        series = self._applied.get(_get_target_key(context))
        return series.get(_pack_region(context), ()) if series else ()

    def _answer_next_prompt(self) -> None:
        if self._pending:
            context, prompt = self._pending[0]
            self.service.jobs.throttle_training()
            mask = context.get_slice(context.label_map)
            prompts = (*self._get_applied_prompts(context), prompt)
            self.service.jobs.start(
                self._job_name,
                lambda _: self._compute_mask(context, mask, prompts),
                partial(self._apply_answer, mask, prompts),
                on_error=self.cancel_prompts,
                is_awaited=True,
            )
        else:
            self.prefetcher.restart()
        self.changed.emit()

    def _compute_mask(
        self, context: EditContext, mask: np.ndarray, prompts: Sequence[Prompt]
    ) -> np.ndarray:
        service, (image, _) = self.service, get_masked_image(context)
        if service.has_weights:
            service.load_model()
            apply_prompts = service.segmenter.apply_prompts
        else:
            from cogan.prompts import growing  # keeps scikit-image out of start-up

            apply_prompts = growing.apply_prompts
        with service.jobs.pause_training():
            return apply_prompts(image, mask, context.class_index, prompts)

    def _apply_answer(
        self, before: np.ndarray, prompts: tuple[Prompt, ...], after: np.ndarray
    ) -> None:
        """If the mask is no longer `before`, as after a proposal, the prompt is answered again."""
        context, _ = self._pending[0]
        self.service.jobs.throttle_training()  # until the answer is drawn
        try:
            if not is_case_open(self._host, context):
                self._pending.clear()
            elif np.array_equal(context.get_slice(context.label_map), before):
                self._pending.popleft()
                self._host.apply_edit(context.create_slice_edit(after), context, True)
                series = self._applied.setdefault(_get_target_key(context), {})
                series[_pack_region(context)] = prompts
        finally:
            self._answer_next_prompt()


def _get_target_key(context: EditContext) -> TargetKey:
    return context.axis, context.slice_index, context.class_index


def _pack_region(context: EditContext) -> bytes:
    return np.packbits(context.get_slice(context.label_map) == context.class_index).tobytes()

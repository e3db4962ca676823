"""Carrying the selected structure from corrected slices to others, in the background."""

import threading
from dataclasses import dataclass
from functools import partial

import numpy as np
from qtpy.QtCore import QObject, Signal

from cogan.editing.mask_edit import MaskEdit
from cogan.editing.tools import EditContext
from cogan.errors import CoganError
from cogan.prompts.propagation import STAGE, propagate_structure
from cogan.tasks import Progress, Task
from napari_cogan.prompting.host import FixedSlices, PromptHost, is_case_open
from napari_cogan.prompting.service import PromptService

MENU_TITLE = "Carry"
MENU_TOOLTIP = "Carry the structure from the slices that you corrected to others"
NEIGHBOR_COUNT = 3


@dataclass(frozen=True)
class Extent:
    """A menu entry: the slices that a propagation may change."""

    title: str
    key: str
    max_distance: int | None = None  # from the displayed slice
    is_between: bool = False  # only between the outermost corrected slices


EXTENTS = {
    "through": Extent("Carry through the whole structure", "T"),
    "between": Extent("Carry between the corrected slices", "Shift+T", is_between=True),
    "nearby": Extent(f"Carry to {NEIGHBOR_COUNT} slices on each side", "I", NEIGHBOR_COUNT),
}


def select_slices(
    context: EditContext, fixed: FixedSlices, extent: Extent
) -> tuple[list[int], range]:
    """Return the source indices and the range that may change, or raise CoganError.

    A fixed slice without the structure ends the range, unless there is a source beyond it.
    """
    masks, index = np.moveaxis(context.label_map, context.axis, 0), context.slice_index
    corrected = fixed.corrected_indices
    indices = {*corrected, *fixed.confirmed_indices_by_axis.get(context.axis, ())}
    indices |= set() if extent.is_between else {index}
    sources = {i for i in indices if (masks[i] == context.class_index).any()}
    if extent.is_between:
        if len(ends := sources & corrected) < 2:
            raise CoganError("First correct the structure on two or more slices of this view.")
        start, stop = min(ends), max(ends) + 1
    elif index not in sources:
        raise CoganError("The selected structure is not on this slice. Draw it, then carry it.")
    else:
        distance = extent.max_distance or len(masks)
        start, stop = max(index - distance, 0), min(index + distance + 1, len(masks))
    in_range = sorted(i for i in sources if start <= i < stop)
    start = max([start, *(i + 1 for i in indices if i < in_range[0])])
    stop = min([stop, *(i for i in indices if i > in_range[-1])])
    return in_range, range(start, stop)


class Propagator(QObject):
    """Runs one propagation at a time on the open case of `host`."""

    changed = Signal()  # `progress`

    def __init__(self, service: PromptService, host: PromptHost) -> None:
        super().__init__()
        self._service, self._host = service, host
        self._job_name = f"propagate {id(self)}"
        self._stop_event = threading.Event()
        self.progress: Progress | None = None

    def start(self, context: EditContext, extent: Extent) -> None:
        """Propagate the structure of `context` over `extent`, as one undo step."""
        sources, slice_range = select_slices(context, self._host.find_fixed_slices(context), extent)
        stop_event = self._stop_event = threading.Event()
        self._service.jobs.start(
            self._job_name,
            lambda _: self._compute_edit(context, sources, slice_range, stop_event),
            partial(self._apply_edit, context),
            on_event=self._set_progress,
            on_end=lambda: self._set_progress(None),
            is_awaited=True,
        )
        self._set_progress(Progress(STAGE, 0.0))

    def request_stop(self) -> None:
        """End after the present slice, and keep the slices so far."""
        self._stop_event.set()

    def cancel(self) -> None:
        """End with no edit."""
        self._stop_event.set()
        self._service.jobs.cancel(self._job_name)

    def _set_progress(self, progress: Progress | None) -> None:
        self.progress = progress
        self.changed.emit()

    def _compute_edit(
        self,
        context: EditContext,
        source_indices: list[int],
        slice_range: range,
        stop_event: threading.Event,
    ) -> Task[tuple[MaskEdit, np.ndarray]]:
        """Return the edit, and the values in its box from which it was computed."""
        label_map = context.label_map.copy()  # the user may go on painting
        self._service.load_model()
        with self._service.jobs.pause_training():
            edit = yield from propagate_structure(
                self._service.segmenter,
                context.image,
                context.display_range,
                label_map,
                context.class_index,
                source_indices,
                axis=context.axis,
                slice_range=slice_range,
                should_stop=stop_event.is_set,
            )
        return edit, label_map[edit.bounding_box]

    def _apply_edit(self, context: EditContext, result: tuple[MaskEdit, np.ndarray]) -> None:
        """Fixed slices, in any plane, and those that were edited meanwhile, stay as they are."""
        if not is_case_open(self._host, context):
            return
        (edit, before), axis = result, context.axis
        current, fixed = context.label_map[edit.bounding_box], self._host.find_fixed_slices(context)
        is_kept = (current != before).any(tuple({0, 1, 2} - {axis}), keepdims=True)
        for fixed_axis, indices in (
            (axis, fixed.corrected_indices),
            *fixed.confirmed_indices_by_axis.items(),
        ):
            is_fixed = np.isin(edit.get_slice_indices(fixed_axis), list(indices))
            is_kept = is_kept | np.expand_dims(is_fixed, tuple({0, 1, 2} - {fixed_axis}))
        after = np.where(is_kept, current, edit.values)
        if not (slice_count := (current != after).any(tuple({0, 1, 2} - {axis})).sum()):
            message = "Nothing changed. Slices that you corrected or confirmed are left alone."
        else:
            edit = MaskEdit.from_difference(current, after, edit.origin)
            self._host.apply_edit(edit, context, False)
            message = f"Carried to {slice_count} of the slices. Check them, or Undo."
        self._service.info_posted.emit(message)

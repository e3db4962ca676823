"""What the prompt tool needs from the step in which it runs."""

from collections.abc import Iterable, Mapping, Set
from typing import NamedTuple, Protocol

import numpy as np

from cogan.editing.mask_edit import MaskEdit
from cogan.editing.tools import EditContext
from cogan.prompts.inputs import SliceImage
from cogan.study.annotations import SliceKey
from cogan.study.labels import Label

type MaskedImage = tuple[SliceImage, np.ndarray | None]


class FixedSlices(NamedTuple):
    """The slices that propagation starts from, and never changes."""

    corrected_indices: Set[int]  # along the context's axis, for its structure
    confirmed_indices_by_axis: Mapping[int, Set[int]]


class PromptHost(Protocol):
    """Label's painter or Review's editor. Each opened case has its own `label_map` array."""

    def get_context(self) -> EditContext | None:
        """Return the displayed slice and the selected structure, or None without a case."""

    def apply_edit(self, edit: MaskEdit, context: EditContext, is_correction: bool) -> None:
        """Apply `edit` as one undo step. It answers a prompt if `is_correction`."""

    def find_fixed_slices(self, context: EditContext) -> FixedSlices:
        """Return the fixed slices of the open case, as they are now."""

    def list_next_images(self, context: EditContext) -> Iterable[MaskedImage]:
        """Return the slices that are likely to be displayed after `context`, likeliest first."""


def get_masked_image(context: EditContext, offset: int = 0) -> MaskedImage:
    """Return views of the slice `offset` indices from that of `context`, clipped to the volume."""
    images, masks = (np.moveaxis(v, context.axis, 0) for v in (context.image, context.label_map))
    index = min(max(context.slice_index + offset, 0), len(images) - 1)
    return SliceImage(images[index], context.display_range), masks[index]


def select_confirmed_keys(
    labels: Iterable[Label], case_name: str, class_index: int
) -> list[SliceKey]:
    """Return the keys of the `labels` of `case_name`, except those that predate `class_index`."""
    return [
        label.key
        for label in labels
        if label.key.case_name == case_name and class_index not in label.unknown_classes
    ]


def is_case_open(host: PromptHost, context: EditContext) -> bool:
    """Return whether `host` still shows the case of `context`, at any slice."""
    current = host.get_context()
    return current is not None and current.label_map is context.label_map

"""The interface of a prompt model, which a test can implement without weights."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

NEGATIVE, POSITIVE, BOX_START, BOX_END = range(4)  # the labels of points, as SAM numbers them


class PromptModel(Protocol):
    """Images, regions and logits are square arrays of one field of view, at any resolution."""

    def encode_image(self, image: np.ndarray) -> Any:
        """Return the embedding of `image`, whose values are from 0 to 1."""

    def predict_logits(
        self, embedding: Any, points: np.ndarray, labels: np.ndarray, region: np.ndarray | None
    ) -> np.ndarray:
        """Return the logits (candidate, row, column) of candidate masks, the most confident first.

        `points` (point, axis) are fractions of the image, and have one of `labels` each.
        `region` is the mask so far, from 0 to 1.
        """

    def encode_memory(self, embedding: Any, region: np.ndarray) -> Any:
        """Return the memory of an image in which the structure is `region`, from 0 to 1."""

    def track_region(
        self, embedding: Any, source_memories: Sequence[Any], recent_memories: Sequence[Any]
    ) -> tuple[np.ndarray, Any]:
        """Return the logits (row, column) of the remembered structure, and this image's memory.

        `source_memories` come from `encode_memory`, and `recent_memories`, the latest first,
        from this method.
        """

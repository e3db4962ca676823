"""Applying prompts to the mask of one slice, with a cache of the slices' embeddings."""

import hashlib
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
from cachetools import LRUCache, cachedmethod
from scipy import ndimage

from cogan.editing.regions import set_class_region
from cogan.errors import CoganError
from cogan.io.structures import IGNORE
from cogan.prompts import weights
from cogan.prompts.crops import Crop, select_crop
from cogan.prompts.inputs import (
    Box,
    Prompt,
    SliceImage,
    find_enclosing_box,
    find_interior_point,
    get_corners,
    rasterize_prompt,
    trace_path,
)
from cogan.prompts.model import BOX_END, BOX_START, NEGATIVE, POSITIVE, PromptModel

MAX_EMBEDDING_COUNT = 48  # of about 3 MB
SCRIBBLE_POINT_COUNT = 4
MIN_REPLACED_FRACTION = 0.5  # of a component that a box covers; a smaller box only adds to it


def load_prompt_model() -> PromptModel:
    """Import the library and read the weights, which takes seconds. It never downloads."""
    if not weights.has_weights():
        raise CoganError(f"The prompt tool needs {weights.MODEL_TITLE}. Download it first.")
    from cogan.prompts.sam import Sam

    return Sam(weights.get_weights_path())


def _hash_crop(_: object, image: SliceImage, crop: Crop) -> tuple:
    pixels = np.ascontiguousarray(image.pixels[crop.bounding_box])
    return hashlib.sha1(pixels.data).digest(), tuple(image.display_range), crop


class PromptSegmenter:
    """The prompt model and its embeddings. Keep one for the window.

    Creating it is instant. Its methods may load the model or encode a slice, so call them on
    worker threads, from any number at once. Embeddings are keyed by the pixels and the display
    range, so none is ever stale. `model` replaces the pretrained one.
    """

    def __init__(
        self, model: PromptModel | None = None, max_embedding_count: int = MAX_EMBEDDING_COUNT
    ) -> None:
        self._model, self._model_lock = model, threading.Lock()
        self._embeddings: LRUCache = LRUCache(max_embedding_count)
        self._condition = threading.Condition()

    @property
    def loaded_model(self) -> PromptModel | None:
        """The model, or None before it is loaded. Reading this never waits."""
        return self._model

    def load_model(self) -> PromptModel:
        """Return the model, which the first call loads. Raise CoganError without its weights."""
        with self._model_lock:
            self._model = self._model or load_prompt_model()
            return self._model

    @cachedmethod(lambda self: self._embeddings, _hash_crop, condition=lambda self: self._condition)
    def encode_crop(self, image: SliceImage, crop: Crop) -> Any:
        """Return the embedding of `crop`. Threads that ask for the same one share the work."""
        return self.load_model().encode_image(crop.resample_image(image))

    def encode_slice(self, image: SliceImage, mask: np.ndarray | None = None) -> None:
        """Encode `image` ahead, so that prompts on it are answered at once.

        With its `mask` or proposal, the zoomed views of the small structures are encoded too.
        It takes about half a second, and no time if it was done before.
        """
        self.encode_crop(image, Crop((0, 0), image.pixels.shape))
        for class_index in () if mask is None else np.setdiff1d(mask, (0, IGNORE)):
            self.encode_crop(image, select_crop(mask == class_index))

    def apply_prompts(
        self, image: SliceImage, mask: np.ndarray, class_index: int, prompts: Sequence[Prompt]
    ) -> np.ndarray:
        """Return a copy of `mask` (row, column) with the last of `prompts` applied.

        A box segments what is in it anew. A positive point or scribble only adds, and a negative
        one only removes, where it is. Other structures never change.

        Args:
            image: The slice as it is displayed.
            mask: The class indices as they are NOW, with the results of the earlier prompts.
            class_index: The structure to edit, from 1.
            prompts: Those on this slice and structure so far, oldest first. The earlier ones are
                context. Drop the last one when it is undone.
        """
        region, prompt = mask == class_index, prompts[-1]
        covered = rasterize_prompt(prompt, mask.shape)
        if not covered.any():
            return mask.copy()
        if isinstance(prompt, Box):
            region = self._apply_box(image, region, prompt, covered)
        else:
            is_free = (mask == 0) | region
            changes = self._predict_changes(image, region, is_free, prompts, covered)
            region[changes] = prompt.is_positive
        return set_class_region(mask, class_index, region)

    def predict_logits(
        self, image: SliceImage, crop: Crop, prompts: Sequence[Prompt], region: np.ndarray | None
    ) -> np.ndarray:
        """Return the model's candidates (candidate, row, column) for `prompts` and `region`."""
        positions, labels = _convert_to_points(prompts)
        candidates = self.load_model().predict_logits(
            self.encode_crop(image, crop),
            crop.normalize_positions(positions),
            labels,
            None if region is None else crop.resample_region(region),
        )
        return np.stack([crop.restore_logits(logits, image.pixels.shape) for logits in candidates])

    def _apply_box(
        self, image: SliceImage, region: np.ndarray, box: Box, covered: np.ndarray
    ) -> np.ndarray:
        """Return `region` with the prediction for `box` in place of the components in the box."""
        predicted = self.predict_logits(image, select_crop(covered), [box], None)[0] > 0
        components, _ = ndimage.label(region)
        areas = np.bincount(components.ravel())
        covered_areas = np.bincount(components[covered], minlength=len(areas))
        is_kept = covered_areas < MIN_REPLACED_FRACTION * areas
        # A hand's box is imprecise, so the prediction may extend beyond it.
        return region & is_kept[components] | _select_connected(predicted, covered)

    def _predict_changes(
        self,
        image: SliceImage,
        region: np.ndarray,
        is_free: np.ndarray,
        prompts: Sequence[Prompt],
        covered: np.ndarray,
    ) -> np.ndarray:
        """Return the pixels that the last of `prompts`, a point or scribble, adds or removes."""
        prompt = prompts[-1]
        assert not isinstance(prompt, Box)
        is_changeable = is_free & (region != prompt.is_positive)
        if not (covered & is_changeable).any():
            return covered
        if not region.any():
            logits = self.predict_logits(image, Crop((0, 0), region.shape), prompts, None)
            return covered | _select_connected((logits[0] > 0) & is_free, covered)
        extent = region | covered if prompt.is_positive else region
        crop = select_crop(region)
        if covered[crop.bounding_box].sum() < covered.sum():
            crop = select_crop(extent)
        # A mask alone barely holds the model to a structure. A box holds it where edges are
        # faint, and a point lets it follow the edges that there are.
        anchors: list[list[Prompt]] = [[find_enclosing_box(extent)], [find_interior_point(region)]]
        if any(isinstance(earlier, Box) for earlier in prompts):
            anchors = [[]]
        candidates = []
        for anchor in anchors:
            predicted = self.predict_logits(image, crop, [*anchor, *prompts], region)[0] > 0
            differences = is_changeable & (predicted == prompt.is_positive)
            candidates.append(_select_connected(differences, covered))
        return covered | min(candidates, key=lambda changes: changes.sum() or np.inf)


def _select_connected(region: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    """Return the connected components of `region` that overlap `seeds`."""
    components, _ = ndimage.label(region)
    return np.isin(components, components[seeds & region])


def _convert_to_points(prompts: Sequence[Prompt]) -> tuple[np.ndarray, np.ndarray]:
    """Return the positions and labels of the last box and of the prompts after it."""
    positions: list[np.ndarray] = []
    labels: list[int] = []
    for prompt in prompts:
        if isinstance(prompt, Box):
            positions, labels = list(get_corners(prompt)), [BOX_START, BOX_END]
            continue
        path = trace_path(prompt)
        for part in np.array_split(path, min(len(path), SCRIBBLE_POINT_COUNT)):
            positions.append(part[len(part) // 2])
            labels.append(POSITIVE if prompt.is_positive else NEGATIVE)
    return np.array(positions), np.array(labels)

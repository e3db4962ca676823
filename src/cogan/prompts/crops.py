"""The part of a slice that the prompt model sees, and resampling to and from it."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from cogan.editing.mask_edit import find_bounding_box
from cogan.prompts.inputs import SliceImage

INPUT_SIZE = 448  # a multiple of the encoder's attention windows, so that none is padded
ZOOM_FACTORS = (8, 4, 2)
MAX_STRUCTURE_FRACTION = 0.55  # of a zoomed crop's side
MIN_CROP_SIZE = 48  # pixels; a smaller crop has no more detail to show
GRID_STEP_COUNT = 4  # for each side of a crop; similar masks then share a crop and its embedding


@dataclass(frozen=True)
class Crop:
    """The pixels from `start`, of `shape`, which are stretched to a square of `input_size`."""

    start: tuple[int, ...]
    shape: tuple[int, ...]
    input_size: int = INPUT_SIZE

    @property
    def bounding_box(self) -> tuple[slice, ...]:
        return tuple(slice(a, a + n) for a, n in zip(self.start, self.shape, strict=True))

    def resample_image(self, image: SliceImage) -> np.ndarray:
        """Return the model's input, from 0 to 1 as `image` is displayed."""
        low, high = image.display_range
        pixels = (image.pixels[self.bounding_box].astype(np.float32) - low) / ((high - low) or 1)
        size = (self.input_size,) * 2
        return _resize(pixels.clip(0, 1), size, Image.Resampling.BICUBIC).clip(0, 1)

    def resample_region(self, region: np.ndarray) -> np.ndarray:
        """Return the slice's Boolean `region` at the model's input size, from 0 to 1."""
        return _resize(region[self.bounding_box], (self.input_size,) * 2)

    def normalize_positions(self, positions: np.ndarray) -> np.ndarray:
        """Return `positions` (position, axis) in the slice as fractions of the crop."""
        return ((positions + 0.5 - self.start) / self.shape).clip(0, 1)

    def restore_logits(self, logits: np.ndarray, slice_shape: tuple[int, ...]) -> np.ndarray:
        """Return the model's `logits` on the whole slice, with minus infinity outside the crop."""
        restored = np.full(slice_shape, -np.inf, np.float32)
        restored[self.bounding_box] = _resize(logits, self.shape)
        return restored


def select_crop(region: np.ndarray) -> Crop:
    """Return the smallest crop that shows `region` with its context, or else the whole slice."""
    shape = np.array(region.shape)
    lower, upper = np.array([(span.start, span.stop) for span in find_bounding_box(region)]).T
    for factor in ZOOM_FACTORS if region.any() else ():
        size = -(-shape // factor)
        if size.max() >= MIN_CROP_SIZE and (upper - lower <= MAX_STRUCTURE_FRACTION * size).all():
            step = size / GRID_STEP_COUNT
            start = (np.rint((lower + upper - size) / 2 / step) * step).clip(0, shape - size)
            return Crop(tuple(start.astype(int).tolist()), tuple(size.tolist()))
    return Crop((0, 0), region.shape)


def _resize(
    values: np.ndarray,
    shape: tuple[int, ...],
    resampling: Image.Resampling = Image.Resampling.BILINEAR,
) -> np.ndarray:
    image = Image.fromarray(np.ascontiguousarray(values, np.float32))
    return np.asarray(image.resize((shape[1], shape[0]), resampling))

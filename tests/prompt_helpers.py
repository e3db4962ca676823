"""A stand-in for the prompt model, so that tests need neither its weights nor its library."""

import numpy as np
from scipy import ndimage

from cogan.prompts import segmenter, weights
from cogan.prompts.model import BOX_END, BOX_START, NEGATIVE, POSITIVE
from cogan.tasks import Progress

INTENSITY_TOLERANCE = 0.15  # of the display range


class StandInModel:
    """Segments connected regions of similar displayed intensity. It counts its encodings."""

    def __init__(self):
        self.encoding_count = 0

    def encode_image(self, image):
        self.encoding_count += 1
        return image[1::2, 1::2]

    def predict_logits(self, embedding, points, labels, region):
        size = len(embedding)
        indices = np.minimum(points * size, size - 1).astype(int)
        selected = np.zeros_like(embedding, bool) if region is None else region[1::2, 1::2] > 0.5
        if BOX_START in labels:
            lower, upper = indices[labels == BOX_START][0], indices[labels == BOX_END][0]
            box = tuple(slice(start, end + 1) for start, end in zip(lower, upper, strict=True))
            selected[box] = _flood(embedding, (lower + upper) // 2)[box]
        for index, label in zip(indices, labels, strict=True):
            if label in (POSITIVE, NEGATIVE):
                selected[_flood(embedding, index)] = label == POSITIVE
        return np.where(selected, 10.0, -10.0)[None]

    def encode_memory(self, embedding, region):
        region = region[1::2, 1::2] > 0.5
        return region, np.median(embedding[region]) if region.any() else np.inf

    def track_region(self, embedding, source_memories, recent_memories):
        intensity = min(intensity for _, intensity in source_memories)
        seeds = np.any([region for region, _ in (*source_memories, *recent_memories)], axis=0)
        is_similar = np.abs(embedding - intensity) < INTENSITY_TOLERANCE
        region = ndimage.binary_propagation(seeds & is_similar, mask=is_similar)
        return np.where(region, 10.0, -10.0), (region, intensity)


def _flood(image, index):
    components, _ = ndimage.label(np.abs(image - image[*index]) < INTENSITY_TOLERANCE)
    return components == components[*index]


def use_stand_in_model(monkeypatch, directory, has_weights=True):
    """Make every `PromptSegmenter` load one `StandInModel`, and return it.

    The weights are an empty file in `directory`, which `install_weights` creates with no network.
    """
    model, path = StandInModel(), directory / "stand-in.safetensors"

    def download_weights(*_):
        yield Progress("Downloading", 0.5)
        path.touch()

    if has_weights:
        path.touch()
    monkeypatch.setattr(weights, "get_weights_path", lambda: path)
    monkeypatch.setattr(weights, "load_imagenet_weights", download_weights)
    monkeypatch.setattr(segmenter, "load_prompt_model", lambda: model)
    return model

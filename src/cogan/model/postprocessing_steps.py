"""The post-processing steps that a model stores. `cogan.inference.postprocessing` runs them."""

from collections.abc import Mapping
from dataclasses import dataclass

REMOVE_LOW_CONFIDENCE_COMPONENTS = "remove-low-confidence-components"
REMOVE_LOW_CONFIDENCE_END_SLICES = "remove-low-confidence-end-slices"
KEEP_LARGEST_COMPONENTS = "keep-largest-components"
FILTER_CONNECTED_COMPONENTS = "filter-connected-components"  # in models of formats 1 and 2


@dataclass(frozen=True)
class PostprocessingStep:
    """A registered operation, the classes that it applies to, and its keyword arguments."""

    name: str
    class_indices: tuple[int, ...]
    parameters: Mapping[str, float]

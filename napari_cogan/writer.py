"""The napari writer for Labels layers."""

from pathlib import Path
from typing import Any

import napari
import numpy as np

from cogan.errors import CoganError
from cogan.io.formats import ImageSource, read_grid
from cogan.io.masks import list_label_values
from cogan.io.names import check_output_paths
from cogan.io.structures import IGNORE, Structure
from cogan.io.writing import write_mask
from napari_cogan.reader import SOURCE_METADATA_KEY

# In a layer's metadata: a function that returns the layer's study.
STUDY_METADATA_KEY = "cogan_study"


def write_labels(path: str, data: np.ndarray, attributes: dict[str, Any]) -> list[str]:
    """Write the (slice, row, column) `data` to `path` on its image's grid. Return `[path]`."""
    metadata, output_path, mask = attributes.get("metadata", {}), Path(path), np.asarray(data)
    source, plane = metadata.get(SOURCE_METADATA_KEY) or _find_source_by_shape(mask)
    if read_grid(source).get_view_shape(plane) != mask.shape:
        raise CoganError(f"The layer's shape {mask.shape} is not that of {source.name}.")
    if STUDY_METADATA_KEY in metadata:
        study = metadata[STUDY_METADATA_KEY]()
        structures, protected_paths = study.structures, study.dataset.list_files()
        mask = mask * (mask != IGNORE)
    else:
        values, protected_paths = list_label_values(mask) or [1], source.stored_files
        structures = [Structure(value, f"label {value}") for value in values]
        mask = np.searchsorted([0, *values], mask)
    # napari has already confirmed overwriting any other file.
    check_output_paths([output_path], protected_paths, overwrite=True)
    write_mask(mask, structures, source, plane, output_path)
    return [path]


def _find_source_by_shape(mask: np.ndarray) -> tuple[ImageSource, Any]:
    """Return the source and plane of the only image from our reader with the shape of `mask`."""
    viewer = napari.current_viewer()
    sources = {
        layer.metadata[SOURCE_METADATA_KEY]
        for layer in (viewer.layers if viewer else ())
        if SOURCE_METADATA_KEY in layer.metadata and layer.data.shape == mask.shape
    }
    if len(sources) != 1:
        raise CoganError("Keep open just the image that this mask belongs to, opened with CoGAN.")
    return sources.pop()

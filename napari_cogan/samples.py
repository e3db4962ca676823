"""The entry in napari's File > Open Sample menu."""

from cogan.files import get_cache_directory
from cogan.io.phantoms import PHANTOM_DATASET_NAME, write_phantoms
from cogan.io.scan import read_scan
from napari_cogan.reader import build_image_layer_data


def create_phantom_layers() -> list[tuple]:
    """Return napari's layer data for one synthetic phantom and its mask."""
    directory = write_phantoms(get_cache_directory() / PHANTOM_DATASET_NAME, count=1)
    scan, mask = (read_scan(next((directory / n).iterdir())) for n in ("imagesTr", "labelsTr"))
    (image_layer_data,) = build_image_layer_data(scan, "Synthetic phantom")
    geometry = {key: image_layer_data[1][key] for key in ("scale", "metadata")}
    return [image_layer_data, (mask.pixels[0], {"name": "Synthetic organ", **geometry}, "labels")]

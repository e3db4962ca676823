"""The napari reader for medical image files, directories and archives."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from cogan.io.archives import is_archive
from cogan.io.formats import detect_format, find_image_files
from cogan.io.layouts import find_dataset
from cogan.io.scan import Scan, read_scan
from cogan.study.study import Study, is_study
from cogan.tasks import finish

AXIS_LABELS = ("slice", "row", "column")
# In a layer's metadata: the `ImageSource` and plane on whose grid a mask is saved.
SOURCE_METADATA_KEY = "cogan_source"


def get_reader(path: str | list[str]) -> Callable[[Any], list[tuple]] | None:
    """Return the reader function, or None if any of `path` is unsupported."""
    paths = _convert_to_paths(path)
    return _read_layers if all(map(_is_supported, paths)) else None


def _is_supported(path: Path) -> bool:
    if path.is_dir():
        return is_study(path) or any(find_image_files(path))
    return is_archive(path) or detect_format(path) is not None


def build_image_layer_data(scan: Scan, name: str) -> list[tuple[Any, dict[str, Any], str]]:
    """Return napari's `(data, attributes, layer_type)` for each channel of `scan`.

    Only a positive scale is set: with an oblique affine, one stroke would span several slices.
    """
    return [
        (
            pixels,
            {
                "name": f"{name} channel {channel + 1}" if scan.grid.channel_count > 1 else name,
                "scale": scan.spacing,
                "axis_labels": AXIS_LABELS,
                "interpolation2d": "linear",
                "contrast_limits": scan.get_display_range(channel),
                "visible": channel == 0,
                "metadata": {SOURCE_METADATA_KEY: (scan.source, scan.plane)},
            },
            "image",
        )
        for channel, pixels in enumerate(scan.pixels)
    ]


def _read_layers(path: str | list[str]) -> list[tuple]:
    """Return layers for files. A directory opens in the dock, or as its first image if headless."""
    import napari

    paths = _convert_to_paths(path)
    if not (paths[0].is_dir() or is_archive(paths[0])):
        return [
            layer
            for p in paths
            for layer in build_image_layer_data(read_scan(p.absolute()), p.name)
        ]
    if viewer := napari.current_viewer():
        viewer.window.add_plugin_dock_widget("napari-cogan")[1].data.open(paths)
        return [(None,)]
    dataset = Study(paths[0]).dataset if is_study(paths[0]) else finish(find_dataset(*paths))
    return build_image_layer_data(
        read_scan(dataset.get_source(dataset.cases[0])), dataset.cases[0].name
    )


def _convert_to_paths(path: str | list[str]) -> list[Path]:
    return [Path(p) for p in path] if isinstance(path, list) else [Path(path)]

"""The `napari-cogan` command."""

from napari_cogan.cli.entry_point import main

__all__ = ["main"]

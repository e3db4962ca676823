"""The layers and overlays in napari's canvas, and their mouse interaction."""

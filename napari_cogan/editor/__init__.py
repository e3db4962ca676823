"""The three-plane mask editor, in plain Qt."""

from napari_cogan.editor import commands, mouse_tools  # noqa: F401  (they fill the registries)

"""Edits of a label map: `MaskEdit`, the undo stack, and the registry of tools."""

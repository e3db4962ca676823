"""Segmenting from boxes, clicks and scribbles. Only `sam` imports torch and transformers."""

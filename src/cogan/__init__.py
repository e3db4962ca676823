"""The engine of napari-cogan. Only the packages that run networks import torch."""

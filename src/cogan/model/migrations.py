"""Upgrades of a saved model from each released format to the next. Files are never rewritten."""

import re
from collections.abc import Callable
from typing import Any

from torch import Tensor

from cogan.model.multiplanar import ORTHOGONAL_SLICE_AXES
from cogan.model.postprocessing_steps import (
    FILTER_CONNECTED_COMPONENTS,
    REMOVE_LOW_CONFIDENCE_END_SLICES,
)

type StoredModel = tuple[dict[str, Any], dict[str, Tensor]]  # the description and the tensors

FORMAT_1_LAYER_NAMES = {
    "features": "backbone",
    "thin": "projections",
    "detail": "stem",
    "deeper": "deep_levels",
    "narrow": "reductions",
    "merge": "decoder_blocks",
    "down": "encoder_blocks",
    "enlarge": "upsamplers",
    "up": "decoder_blocks",
    "tail": "output_blocks",
    "of_image": "image_stem",
    "of_map": "mask_stem",
}
# By whether a network followed its paper, and by its encoder. Other encoders are kept as such.
FORMAT_1_ARCHITECTURES = {
    (False, "unet"): "unet",
    (False, "segnet"): "segnet",
    (True, "plain"): "paper-agan",
    (True, "unet"): "paper-unet",
    (True, "segnet"): "paper-segnet",
}


def rename_format_1_layers(tensor_name: str) -> str:
    """Return `tensor_name` with the layer names of format 2."""
    return ".".join(FORMAT_1_LAYER_NAMES.get(part, part) for part in tensor_name.split("."))


def _derive_format_1_steps(stored_plan: dict[str, Any]) -> list[dict[str, Any]]:
    """Return the stored form of the fixed post-processing that format 1 applied."""
    classes = [index for index, is_single in enumerate(stored_plan["one_piece"], 1) if is_single]
    parameters_by_name = {
        FILTER_CONNECTED_COMPONENTS: {"min_size_fraction": 0.5, "max_background_ratio": 2},
        REMOVE_LOW_CONFIDENCE_END_SLICES: {
            "min_confidence": 0.97 if stored_plan["lacks_empties"] else 0.8,
            "exponent": 10,
        },
    }
    return [
        {"name": name, "classes": classes, "parameters": parameters}
        for name, parameters in parameters_by_name.items()
        if classes
    ]


def _migrate_format_1(description: dict[str, Any], tensors: dict[str, Tensor]) -> StoredModel:
    """Turn generators and orthogonal networks into members, and post-processing into a list."""
    designs, members = description["designs"], []
    names = ("G1", "G2")[designs[0]["turned"] :]
    for name, design, weight in zip(names, designs, tensors["shares"].tolist(), strict=False):
        follows_paper, encoder = design.get("paper", False), design["encoder"]
        architecture = FORMAT_1_ARCHITECTURES.get((follows_paper, encoder))
        network = {
            "architecture": architecture or ("paper-diff-cogan" if follows_paper else "unet"),
            "encoder": "plain" if architecture else encoder,
            "kernel_size": design["kernel"],
            "is_rotated": design["turned"],
        }
        members.append({"name": name, "network": network, "weight": weight})
    if description["plan"].get("crossed"):
        members += [
            {"name": name, "network": {"architecture": "unet"}, "slice_axis": axis}
            for name, axis in ORTHOGONAL_SLICE_AXES.items()
        ]

    member_tensors = {}
    for name, tensor in tensors.items():
        if match := re.fullmatch(r"(?:crossers\.(\d)\.)?generators\.(\d)\.(.*)", name):
            index = len(designs) + int(match[1]) if match[1] else int(match[2])
            member_tensors[f"members.{index}.network.{rename_format_1_layers(match[3])}"] = tensor
    postprocessing = _derive_format_1_steps(description["plan"])
    return description | {"members": members, "postprocessing": postprocessing}, member_tensors


# By the format that each upgrades from.
MIGRATIONS: dict[int, Callable[[dict[str, Any], dict[str, Tensor]], StoredModel]] = {
    1: _migrate_format_1,
    2: lambda description, tensors: (description, tensors),  # the keys of format 3 have defaults
}
MODEL_FORMAT = max(MIGRATIONS) + 1

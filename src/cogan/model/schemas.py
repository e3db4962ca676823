"""The stored keys of `model.json`."""

from cogan.model.ensemble import MemberSpec
from cogan.model.model import Model
from cogan.model.plan import Plan
from cogan.model.postprocessing_steps import PostprocessingStep
from cogan.nets.config import NetworkConfig
from cogan.quality.calibration import CALIBRATION_FIELD, CALIBRATION_KEY
from cogan.schema import Schema
from cogan.study.schemas import STRUCTURE_SCHEMA

PLAN_SCHEMA = Schema(
    Plan,
    {
        "planes": "planes",
        "channels": "channel_count",
        "modality": "modality",
        "flat": "is_2d",
        "pixel": "pixel_size",
        "fold": "pixel_unshuffle_factor",
        "patch": "patch_size",
        "widths": "widths",
        "neighbour_mm": "neighbor_spacing_mm",
        "ct_window": "ct_window",
        "turn_degrees": "max_rotation_degrees",
        "side": "fixed_size",
        "neighbour_steps": "neighbor_steps",
        "normalization": "normalization",
        "max_native_ratio": "max_native_ratio",
    },
)
NETWORK_SCHEMA = Schema(
    NetworkConfig,
    {
        "architecture": "architecture",
        "encoder": "encoder",
        "kernel_size": "kernel_size",
        "is_rotated": "is_rotated",
        "block_counts": "block_counts",
    },
)
MEMBER_SCHEMA = Schema(
    MemberSpec,
    {
        "name": "name",
        "network": NETWORK_SCHEMA.as_field("config"),
        "weight": "weight",
        "slice_axis": "slice_axis",
        "is_localizer": "is_localizer",
    },
)
POSTPROCESSING_STEP_SCHEMA = Schema(
    PostprocessingStep, {"name": "name", "classes": "class_indices", "parameters": "parameters"}
)
MODEL_SCHEMA = Schema(
    Model,
    {
        "method": "method_name",
        "structures": STRUCTURE_SCHEMA.as_tuple_field("structures"),
        "plan": PLAN_SCHEMA.as_field("plan"),
        "members": MEMBER_SCHEMA.as_tuple_field("member_specs"),
        "postprocessing": POSTPROCESSING_STEP_SCHEMA.as_tuple_field("postprocessing_steps"),
        CALIBRATION_KEY: CALIBRATION_FIELD,
    },
)

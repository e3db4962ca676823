"""What a model knows about its own errors, and its stored keys. It has no image and no name."""

from dataclasses import dataclass

from cogan.schema import Field, Schema

MIN_PATIENT_COUNT, MIN_SLICE_COUNT = 2, 3  # of held-out labels, for a structure to be measured


@dataclass(frozen=True)
class StructureCalibration:
    """One structure's error model, and what is usual for it in the training patients' masks."""

    log_scale: float  # of the true error volume over `compute_expected_error`
    log_scale_sd: float
    false_negative_fraction: float  # of the error volume
    prevalence: float  # the fraction of patients who have the structure
    log_size: float  # the median, of voxels times `CaseEvidence.voxel_size`
    log_size_sd: float
    max_component_count: int
    border_fraction: float  # of the masks that touch the border of the field of view
    held_out_patient_count: int
    held_out_slice_count: int
    held_out_dice: float | None  # pooled over the held-out slices, and therefore noisy
    trained_dice: float | None  # likewise, over slices that were trained on
    expected_dice: float = 0.0  # the mean over new patients
    dice_interval: tuple[float, float] = (0.0, 1.0)  # 90 %, of that mean

    @property
    def is_measured(self) -> bool:
        """Whether enough held-out labels support `expected_dice` for it to be reported."""
        return (
            self.held_out_patient_count >= MIN_PATIENT_COUNT
            and self.held_out_slice_count >= MIN_SLICE_COUNT
        )


@dataclass(frozen=True)
class Calibration:
    """The result of `cogan.quality.fitting.fit_calibration`."""

    structures: tuple[StructureCalibration, ...]
    expected_dice: float  # the mean over the structures
    dice_interval: tuple[float, float]
    held_out_patient_count: int
    scan_feature_medians: tuple[float, ...]
    scan_feature_sds: tuple[float, ...]


STRUCTURE_CALIBRATION_SCHEMA = Schema(
    StructureCalibration,
    {
        "log_scale": "log_scale",
        "log_scale_sd": "log_scale_sd",
        "false_negative_fraction": "false_negative_fraction",
        "prevalence": "prevalence",
        "log_size": "log_size",
        "log_size_sd": "log_size_sd",
        "max_components": "max_component_count",
        "border_fraction": "border_fraction",
        "held_out_patients": "held_out_patient_count",
        "held_out_slices": "held_out_slice_count",
        "held_out_dice": "held_out_dice",
        "trained_dice": "trained_dice",
        "expected_dice": "expected_dice",
        "dice_interval": "dice_interval",
    },
)
CALIBRATION_SCHEMA = Schema(
    Calibration,
    {
        "structures": STRUCTURE_CALIBRATION_SCHEMA.as_tuple_field("structures"),
        "expected_dice": "expected_dice",
        "dice_interval": "dice_interval",
        "held_out_patients": "held_out_patient_count",
        "scan_feature_medians": "scan_feature_medians",
        "scan_feature_sds": "scan_feature_sds",
    },
)
CALIBRATION_KEY = "calibration"  # in model.json
CALIBRATION_FIELD = Field(
    "calibration",
    lambda calibration: calibration and CALIBRATION_SCHEMA.dump(calibration),
    lambda stored: stored and CALIBRATION_SCHEMA.load(stored),
)

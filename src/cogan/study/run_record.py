"""The record of one training run, and its stored keys in `run.json`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from cogan.schema import Field, Schema
from cogan.study.annotations import SliceKey

# Keys of `CurvePoint.metrics`. A generator's name is the key of its Dice on the labelled batch.
DISCRIMINATOR_SCORE = "Discriminator"


def get_score_key(generator_name: str) -> str:
    """Return the key in `CurvePoint.metrics` of AGAN's discriminator score for one generator."""
    return f"Score of {generator_name}"


@dataclass(frozen=True)
class CurvePoint:
    """The metrics of one training step."""

    fraction: float  # of the budget
    seconds: float
    metrics: Mapping[str, float]


@dataclass(frozen=True)
class Elapsed:
    """How much of its budget a run has used."""

    step_count: int = 0
    seconds: float = 0.0


@dataclass(frozen=True)
class RunRecord:
    """What a run was trained on, and how it went."""

    stored_settings: Mapping[str, Any]  # `cogan.training.settings.read_run_settings` parses them
    method_title: str
    device: str
    structure_count: int
    # Of every slice that the networks were trained on. An id is negative for a slice of an approved
    # mask, as in `ApprovedLabel`, and 0 for one that only an earlier run of these networks had.
    label_ids: Mapping[SliceKey, int]
    newest_label_id: int
    unlabelled_slice_count: int
    unlabelled_case_names: tuple[str, ...]
    is_warm_start: bool  # it began from trained networks, and skips the supervised phase
    generator_count: int = 2
    # Later model-assisted labels may be the accepted output of a run that this one continues.
    inherited_label_id: int | None = None
    newest_mask_id: int = 0  # of the masks that were approved when it began
    elapsed: Elapsed = field(default_factory=Elapsed)
    curve: tuple[CurvePoint, ...] = ()

    @property
    def last_independent_label_id(self) -> int:
        """The id of the last label that cannot derive from this model's own output."""
        return self.newest_label_id if self.inherited_label_id is None else self.inherited_label_id


def _dump_curve(curve: tuple[CurvePoint, ...]) -> list[dict[str, float]]:
    return [{"fraction": p.fraction, "seconds": p.seconds, **p.metrics} for p in curve]


def _load_curve(stored: list[dict[str, float]]) -> tuple[CurvePoint, ...]:
    return tuple(CurvePoint(p.pop("fraction"), p.pop("seconds"), p) for p in map(dict, stored))


RUN_RECORD_SCHEMA = Schema(
    RunRecord,
    {
        "settings": "stored_settings",
        "method": "method_title",
        "device": "device",
        "structures": "structure_count",
        "labels": Field(
            "label_ids",
            lambda label_ids: [[label_id, *key] for key, label_id in label_ids.items()],
            lambda rows: {SliceKey(*key): label_id for label_id, *key in rows},
        ),
        "newest_label": "newest_label_id",
        "newest_mask": "newest_mask_id",
        "unlabelled": "unlabelled_slice_count",
        "seen": "unlabelled_case_names",
        "head_start": "is_warm_start",
        "generators": "generator_count",
        "last_independent_label": "inherited_label_id",
        "clock": Schema(Elapsed, {"steps": "step_count", "seconds": "seconds"}).as_field("elapsed"),
        "curve": Field("curve", _dump_curve, _load_curve),
    },
)

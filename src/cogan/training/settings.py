"""What a user chooses for one training run. Importing this module does not import torch."""

import math
from dataclasses import dataclass, replace

from cogan.errors import CoganError
from cogan.methods.catalog import METHODS
from cogan.nets.config import PRETRAINED_ENCODER_TITLES, PretrainedEncoder
from cogan.schema import Schema
from cogan.study.runs import Run
from cogan.study.split import TrainingSplit
from cogan.tasks import Progress, format_truncated_list

DEFAULT_ENCODERS: dict[str, PretrainedEncoder] = {"fast": "resnet18", "paper": "vgg16"}
RECIPE_NAMES = tuple(DEFAULT_ENCODERS)
DEFAULT_MINUTES = 5.0
MIN_FOREGROUND_SLICE_COUNT = 2


@dataclass(frozen=True)
class Settings:
    """The options of one training run. An invalid combination raises `CoganError`."""

    method: str = "diff-cogan"
    minutes: float | None = (
        None  # None means 5 in the fast recipe, and otherwise the paper's epochs
    )
    steps: int | None = None  # in place of minutes; with a seed, repeats exactly on one machine
    seed: int = 0
    device: str = "auto"
    learning_rate: float | None = None  # None means the recipe's
    weights: str | None = None  # the path of a local file of the encoder's ImageNet weights
    recipe: str = "fast"
    schedule: float = 1.0  # multiplies the paper's epochs
    encoder: PretrainedEncoder | None = None  # G2's; None means the recipe's
    intersection: bool = True  # if False, Diff-CoGAN's discriminator gets each map separately
    unlabelled: int | None = None  # the maximum number of unlabelled slices

    def __post_init__(self) -> None:
        for name, value, choices in (
            ("method", self.method, METHODS),
            ("recipe", self.recipe, RECIPE_NAMES),
            ("encoder", self.resolved_encoder, PRETRAINED_ENCODER_TITLES),
        ):
            if value not in choices:
                raise CoganError(f"{name} must be one of {', '.join(choices)}, got {value!r}.")
        budgets = {"minutes": self.minutes, "steps": self.steps, "schedule": self.schedule}
        for name, budget in budgets.items():
            if budget is not None and not 0 < budget < math.inf:
                raise CoganError(f"{name} must be finite and greater than 0, got {budget}.")
        if not 0 <= self.seed < 2**63:
            raise CoganError(f"seed must be from 0 to 2**63 - 1, got {self.seed}.")
        if (self.unlabelled or 0) < 0:
            raise CoganError(f"unlabelled must be at least 0, got {self.unlabelled}.")
        method = METHODS[self.method]
        if (
            self.encoder not in (None, *DEFAULT_ENCODERS.values())
            and not method.has_pretrained_encoder
        ):
            raise CoganError(
                f"{method.title} has no ImageNet encoder. Omit encoder={self.encoder!r}."
            )
        if not self.intersection and self.method != "diff-cogan":
            raise CoganError(f"{method.title} has no intersection to disable. Omit that option.")
        if self.schedule != 1 and not self.follows_epochs:
            raise CoganError(
                f"schedule={self.schedule} is for the paper recipe, in place of minutes or steps."
            )

    @property
    def resolved_encoder(self) -> PretrainedEncoder:
        """`encoder`, or else the recipe's."""
        return self.encoder or DEFAULT_ENCODERS.get(self.recipe, "resnet18")

    @property
    def follows_epochs(self) -> bool:
        """Whether the budget is the paper's epochs times `schedule`."""
        return self.recipe == "paper" and not (self.minutes or self.steps)

    @property
    def title(self) -> str:
        """The method's title, with the options that differ from its defaults."""
        parts = [METHODS[self.method].title]
        if not self.intersection:
            parts.append("no intersection")
        is_default = self.resolved_encoder == DEFAULT_ENCODERS[self.recipe]
        if METHODS[self.method].has_pretrained_encoder and not is_default:
            parts.append(PRETRAINED_ENCODER_TITLES[self.resolved_encoder])
        return ", ".join(parts)

    def with_networks_of(self, other: Settings) -> Settings:
        """Return these settings with the method, recipe, encoder and intersection of `other`."""
        return replace(
            self,
            method=other.method,
            recipe=other.recipe,
            encoder=other.encoder,
            intersection=other.intersection,
        )


SETTINGS_SCHEMA = Schema(
    Settings,
    {
        "method": "method",
        "minutes": "minutes",
        "steps": "steps",
        "seed": "seed",
        "device": "device",
        "learning_rate": "learning_rate",
        "weights": "weights",
        "recipe": "recipe",
        "schedule": "schedule",
        "encoder": "encoder",
        "intersection": "intersection",
        "unlabelled": "unlabelled",
    },
)


@dataclass(frozen=True)
class TrainingProgress(Progress):
    """A progress event from between two training steps."""

    step_count: int
    seconds: float
    remaining_seconds: float
    metrics: dict[str, float]  # as in `CurvePoint`
    device: str


def read_run_settings(run: Run) -> Settings:
    """Return the settings that `run` was trained with."""
    return SETTINGS_SCHEMA.load(run.read_record().stored_settings)


def check_labels(split: TrainingSplit) -> None:
    """Raise `CoganError`, before any image is read, if `split` has too few labels to train on."""
    foreground_count = sum(not label.is_empty for label in split.labels.values())
    if foreground_count < MIN_FOREGROUND_SLICE_COUNT and not split.approved_infos:
        raise CoganError(
            f"Too few labels: {len(split.labels)} confirmed slice(s), of which {foreground_count} "
            f"show a structure. Confirm at least {MIN_FOREGROUND_SLICE_COUNT} that show "
            f"{format_truncated_list(s.name for s in split.structures)}, or give masks with the "
            "images. "
            "About 100 slices work well."
        )

"""The grid of a benchmark. A trial is one point of it: the `Settings` of one training run."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

from cogan.benchmark.protocols import NO_INTERSECTION, PROTOCOLS, Protocol
from cogan.errors import CoganError
from cogan.methods.catalog import METHODS
from cogan.methods.recipes import RECIPES
from cogan.nets.config import PretrainedEncoder
from cogan.study.study import Study
from cogan.training.settings import DEFAULT_ENCODERS, DEFAULT_MINUTES, Settings

PAPER_ENCODERS: list[PretrainedEncoder] = ["vgg16", "resnet50", "densenet121"]


@dataclass(frozen=True)
class Grid:
    """The values whose combinations are trained. An empty value takes the protocol's default."""

    protocol: str = "whole"
    methods: Sequence[str] = ()
    recipes: Sequence[str] = ()
    encoders: Sequence[PretrainedEncoder] = ()
    unlabelled: Sequence[int] = ()  # unlabelled slice counts
    seeds: Sequence[int] = (0,)
    labelled: int | None = None  # the labelled slice count
    structure: str = ""
    minutes: float = DEFAULT_MINUTES  # the budget of each trial in the fast recipe
    schedule: float = 1.0  # multiplies the epochs of each trial in the paper recipe

    def __post_init__(self) -> None:
        if self.protocol not in PROTOCOLS:
            raise CoganError(
                f"protocol must be one of {', '.join(PROTOCOLS)}, got {self.protocol!r}."
            )
        if not self.seeds or min(self.seeds) < 0:
            raise CoganError(f"seeds must be one or more integers from 0, got {list(self.seeds)}.")
        if self.labelled is not None and self.labelled < 1:
            raise CoganError(f"labelled must be at least 1, got {self.labelled}.")
        if min(self.unlabelled, default=0) < 0:
            raise CoganError(f"unlabelled must be integers from 0, got {list(self.unlabelled)}.")

    def resolve_protocol(self) -> Protocol:
        """Return the named protocol, with this grid's `labelled` and `structure` if given."""
        protocol = PROTOCOLS[self.protocol]
        return replace(
            protocol,
            labelled_count=self.labelled or protocol.labelled_count,
            structure=self.structure or protocol.structure,
        )

    def list_trials(self, study: Study, seed: int) -> list[Settings]:
        """Return the distinct trials for `seed`, each after its pretraining trial.

        Unlabelled slice counts are clipped to the count that `study` has.
        """
        protocol, trials = self.resolve_protocol(), list[Settings]()
        slice_count = sum(study.get_shape(case)[0] for case in study.training_cases)
        available_count = slice_count - len(study.read_training_labels())
        unlabelled_counts = [
            available_count if count is None else min(count, available_count)
            for count in self.unlabelled or protocol.unlabelled_counts
        ]
        for recipe, name in itertools.product(
            self.recipes or protocol.recipes, self.methods or protocol.methods
        ):
            method = "diff-cogan" if name == NO_INTERSECTION else name
            base_trial = Settings(
                method, recipe=recipe, seed=seed, intersection=name != NO_INTERSECTION
            )
            if recipe == "paper":
                base_trial = replace(base_trial, schedule=float(self.schedule))
            else:
                base_trial = replace(base_trial, minutes=float(self.minutes))
            for encoder, unlabelled_count in itertools.product(
                self._list_encoders(method, recipe),
                unlabelled_counts if RECIPES[recipe][method].uses_unlabelled_slices else [0],
            ):
                trial = replace(base_trial, encoder=encoder, unlabelled=unlabelled_count)
                trials += filter(None, [get_pretraining_trial(trial), trial])
        return list(dict.fromkeys(trials))

    def _list_encoders(self, method: str, recipe: str) -> Sequence[PretrainedEncoder]:
        if not METHODS[method].has_pretrained_encoder:
            return ["vgg16"]  # unused, and as in the trials that are already saved
        if self.encoders:
            return self.encoders
        if PROTOCOLS[self.protocol].compares_encoders and method == "supervised":
            return PAPER_ENCODERS
        return [DEFAULT_ENCODERS[recipe]]


def get_pretraining_trial(trial: Settings) -> Settings | None:
    """Return the supervised trial whose weights initialize `trial`, or None if it needs none.

    In the paper, Diff-CoGAN and its baselines all start from the same supervised generators.
    """
    supervised_count, semi_supervised_count = RECIPES[trial.recipe][trial.method].epoch_counts
    if supervised_count == 0 or semi_supervised_count == 0:
        return None
    return replace(trial, method="supervised", intersection=True, unlabelled=0)


def format_trial(trial: Settings) -> str:
    """Return a one-line description of `trial`."""
    unlabelled_text = f", {trial.unlabelled} unlabelled" if trial.unlabelled else ""
    return f"{trial.title}, {trial.recipe} recipe{unlabelled_text}, seed {trial.seed}"

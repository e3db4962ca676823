"""The open-ended training of the proposal model."""

import contextlib
import time

import torch
from torch import Tensor
from torch.optim.swa_utils import AveragedModel

from cogan.assist.active_learning import SliceCandidate, score_candidates
from cogan.errors import CoganError
from cogan.methods.recipes import PROPOSAL_RECIPE
from cogan.model.device import select_device
from cogan.model.model import Model
from cogan.study.study import Study
from cogan.training.builders import build_method
from cogan.training.image_cache import read_cached_inputs
from cogan.training.phases import Phase
from cogan.training.pools import LabelledPool
from cogan.training.samplers import PatchSampler
from cogan.training.schedule import TrainingSchedule

MIN_STEP_COUNT = 30  # before the first proposal
WARMUP_STEP_COUNT, EMA_STEP_COUNT = 10, 20
EMA_GROWTH_STEP_COUNT = 8  # training steps for each step that the window grows by
FINE_TUNING_LEARNING_RATE_FACTOR = 0.3
# Weaker than in a training run, since proposals are for these same patients.
INTENSITY_AUGMENTATION_STRENGTH = 0.4
SCORING_TIME_FRACTION = 0.15  # of the training time goes to scoring unlabelled slices
SCORING_BATCH_SIZE, MAX_CANDIDATE_COUNT = 12, 300


class ProposalPhase(Phase):
    """Trains `model` on `pool` at a constant learning rate, and scores slices to suggest.

    The end is unknown, so an exponential moving average of the weights replaces a decay schedule.
    `is_trained` says that `model` is trained, and only needs fine-tuning.
    """

    def __init__(
        self, study: Study, model: Model, pool: LabelledPool, seed: int, is_trained: bool
    ) -> None:
        self._study, self._is_trained = study, is_trained
        self._model = model.move_to(select_device())
        self.sampler = PatchSampler(
            model.plan, model.device, pool, None, seed, INTENSITY_AUGMENTATION_STRENGTH
        )
        self._method = build_method(model.generators, PROPOSAL_RECIPE, self.sampler)
        self._ema = AveragedModel(model, avg_fn=self._average_tensor, use_buffers=True)
        self._scoring_credit_seconds = 0.0
        self.candidates: list[SliceCandidate] = []

    @property
    def averaged_model(self) -> Model:
        """The moving average, which the next iteration modifies."""
        return self._ema.module  # type: ignore[return-value]

    @property
    def can_propose(self) -> bool:
        """Whether the model has trained enough to make proposals."""
        return self._is_trained or self._method.step_count >= MIN_STEP_COUNT

    def is_finished(self, schedule: TrainingSchedule) -> bool:
        return schedule.is_finished

    def run_iteration(self, schedule: TrainingSchedule) -> int:
        start_time = time.perf_counter()
        if self._scoring_credit_seconds > 0:
            with contextlib.suppress(CoganError):  # an unreadable image is reported when opened
                self._score_random_slices()
            self._scoring_credit_seconds -= time.perf_counter() - start_time
            return 0
        max_factor = FINE_TUNING_LEARNING_RATE_FACTOR if self._is_trained else 1.0
        warmup_factor = (self._method.step_count + 1) / WARMUP_STEP_COUNT
        self._method.train_step(min(warmup_factor, max_factor), is_semi_supervised_phase=False)
        self._ema.update_parameters(self._model)
        if self.can_propose:
            self._scoring_credit_seconds += SCORING_TIME_FRACTION * (
                time.perf_counter() - start_time
            )
        return 1

    def describe_stage(self) -> str:
        return "Learning from your labels"

    def _average_tensor(self, average: Tensor, current: Tensor, _: Tensor | int) -> Tensor:
        if not average.is_floating_point():
            return current
        # From scratch, the window starts short, so that the initial weights are forgotten quickly.
        window = (
            EMA_STEP_COUNT
            if self._is_trained
            else 1 + (self._method.step_count - 1) / EMA_GROWTH_STEP_COUNT
        )
        return average.lerp(current, 1 / min(window, EMA_STEP_COUNT))

    def _score_random_slices(self) -> None:
        cases, rng = self._study.unapproved_cases, self.sampler.rng
        if not cases:
            return
        case_keys = self._study.list_slice_keys(
            cases[int(torch.randint(len(cases), (), generator=rng))]
        )
        indices = torch.randperm(len(case_keys), generator=rng)[:SCORING_BATCH_SIZE].tolist()
        keys = [case_keys[index] for index in indices]
        inputs = read_cached_inputs(self._study, self._model.plan, keys)
        older = [candidate for candidate in self.candidates if candidate.key not in keys]
        scored = score_candidates(self.averaged_model, keys, inputs)
        self.candidates = [*older, *scored][-MAX_CANDIDATE_COUNT:]

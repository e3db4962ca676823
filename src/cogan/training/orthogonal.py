"""The last phases: the generators' pseudo-labels train a small U-Net for each orthogonal plane.

Slices that are predicted independently are inconsistent, which shows only in the other planes.
"""

import contextlib
from collections import deque
from collections.abc import Sequence
from itertools import compress
from statistics import fmean

import numpy as np
import torch
from torch import Tensor

from cogan.errors import CoganError
from cogan.io.case import Case
from cogan.methods.base import TrainingMethod
from cogan.methods.recipes import PLAIN_UNET, Recipe
from cogan.model import multiplanar
from cogan.model.distributed import all_reduce_mean
from cogan.model.ensemble import EnsembleMember, MemberSpec
from cogan.model.model import Model
from cogan.model.plan import Plan
from cogan.model.preprocessing import pad_or_crop_images
from cogan.nets.blocks import initialize_weights
from cogan.nets.memory_format import get_memory_format
from cogan.study.annotations import SliceKey
from cogan.study.split import TrainingSplit
from cogan.training.builders import INITIAL_BACKGROUND_LOGIT, build_method
from cogan.training.image_cache import read_cached_volume
from cogan.training.phases import Phase
from cogan.training.pools import LabelledPool
from cogan.training.pseudo_labels import find_undersized_structures
from cogan.training.samplers import PatchSampler
from cogan.training.schedule import TrainingSchedule, get_warmup_factor
from cogan.training.segmented_cases import decode_soft_labels, segment_cached_case

STAGE = "Training networks for the other two planes"
BUDGET_FRACTION, MAX_SECONDS = 0.45, 180
MIN_STEP_COUNT, MAX_STEP_COUNT = 300, 3000  # of a budget in steps
MAX_PSEUDO_LABEL_FRACTION = 0.2  # of the orthogonal part of the budget
MAX_PSEUDO_LABEL_VOXEL_COUNT = 2**24
INTENSITY_STRENGTH = 0.3  # of the augmentation; whole volumes leave little to overfit
MIRRORABLE_SLICE_AXIS = multiplanar.ORTHOGONAL_SLICE_AXES["orthogonal-rows"]
MIN_TRAINING_DICE = 0.8  # with the pseudo-labels; worse members would degrade the ensemble


def select_orthogonal_cases(
    split: TrainingSplit,
    plan: Plan,
    pooled_keys: Sequence[SliceKey],
    max_unlabelled_count: int | None,
) -> list[Case]:
    """Return the pooled cases that support orthogonal planes, or none unless most of them do.

    Whole volumes are pseudo-labelled, so a binding `max_unlabelled_count` also gives none.
    """
    cases = [split.cases[name] for name in sorted({key.case_name for key in pooled_keys})]
    grids = [case.grid for case in split.cases.values()]
    slice_count = sum(grid.get_view_shape(plan.get_prediction_plane(grid))[0] for grid in grids)
    if max_unlabelled_count == 0 or (max_unlabelled_count and len(pooled_keys) < slice_count):
        return []
    supported = [
        case
        for case in cases
        if multiplanar.supports_orthogonal_planes(
            plan, case.grid, plan.get_prediction_plane(case.grid)
        )
    ]
    return supported if 2 * len(supported) > len(cases) else []


def compute_orthogonal_fraction(schedule: TrainingSchedule) -> float:
    """Return the fraction of the budget of `schedule` for these phases."""
    if not schedule.counts_steps:
        return min(BUDGET_FRACTION, MAX_SECONDS / schedule.budget)
    if BUDGET_FRACTION * schedule.budget < MIN_STEP_COUNT:
        return 0.0
    return min(BUDGET_FRACTION, MAX_STEP_COUNT / schedule.budget)


class VolumePseudoLabelPhase(Phase):
    """Predicts one of `cases` with `model` in each iteration, into `pseudo_labels`."""

    def __init__(self, split: TrainingSplit, model: Model, cases: Sequence[Case]) -> None:
        self._split, self._model = split, model
        # In the same order on every rank, so that all finish together.
        order = np.random.default_rng(0).permutation(len(cases)).tolist()
        self._pending_cases = [cases[index] for index in order]
        # uint8 (slice, each structure then IGNORE, row, column), resampled to isotropic voxels.
        self.pseudo_labels: list[tuple[Case, Tensor]] = []

    def is_finished(self, schedule: TrainingSchedule) -> bool:
        if schedule.is_finished or not self._pending_cases:
            return True
        voxel_count = sum(labels[:, 0].numel() for _, labels in self.pseudo_labels)
        return bool(self.pseudo_labels) and (
            voxel_count >= MAX_PSEUDO_LABEL_VOXEL_COUNT
            or schedule.part_fraction >= MAX_PSEUDO_LABEL_FRACTION
        )

    def run_iteration(self, schedule: TrainingSchedule) -> int:
        self._model = self._model.freeze()
        case, model = self._pending_cases.pop(), self._model
        with contextlib.suppress(CoganError):  # an unreadable image is reported in prediction
            segmented = segment_cached_case(model, self._split.study, case).with_postprocessing(
                model
            )
            encoded = segmented.encode_soft_labels(list(range(len(segmented.mask))))
            soft_labels = decode_soft_labels(encoded, len(model.structures)).float()
            depth = multiplanar.compute_isotropic_depth(model.plan, case.grid, segmented.plane)
            self.pseudo_labels.append(
                (case, multiplanar.resample_depth(soft_labels, depth).round().byte())
            )
        return 0

    def describe_stage(self) -> str:
        return STAGE

    def finish(self, schedule: TrainingSchedule) -> None:
        # A volume that lacks a structure would teach two of the three planes never to find it.
        volumes = self.pseudo_labels
        sizes = np.array([labels[:, :-1].numpy().sum((0, 2, 3)) for _, labels in volumes])
        is_complete = ~find_undersized_structures(sizes).any(1) if volumes else []
        volumes[:] = compress(volumes, is_complete)
        if all_reduce_mean([bool(volumes)]) != [1]:
            schedule.finish_now()


class OrthogonalPlanePhase(Phase):
    """Trains the orthogonal members on `pseudo_labels`, and adds them to `model` if they fit.

    `previous_members` continue their training. Without them, new members are initialized.
    `mirrored_classes` are those of the labelled pool.
    """

    def __init__(
        self,
        split: TrainingSplit,
        model: Model,
        teacher: TrainingMethod,
        pseudo_labels: Sequence[tuple[Case, Tensor]],
        previous_members: Sequence[EnsembleMember],
        mirrored_classes: tuple[int, ...] | None,
    ) -> None:
        self._mirrored_classes = mirrored_classes
        self._split, self._model, self._teacher = split, model, teacher
        self._pseudo_labels, self._members = pseudo_labels, list(previous_members)
        self._methods: list[TrainingMethod] = []
        self._recent_dices: deque[Tensor | float] = deque(maxlen=40)

    def is_finished(self, schedule: TrainingSchedule) -> bool:
        return schedule.is_finished

    def run_iteration(self, schedule: TrainingSchedule) -> int:
        if not self._methods:
            self._members = self._members or self._build_members()
            self._methods = [self._build_method(member) for member in self._members]
            return 0
        for method in self._methods:
            factor = min(schedule.learning_rate_factor, get_warmup_factor(method.step_count))
            method.train_step(factor, is_semi_supervised_phase=False)
            self._recent_dices.extend(method.step_metrics.values())
        return 1

    def describe_stage(self) -> str:
        return STAGE

    def finish(self, schedule: TrainingSchedule) -> None:
        if self._recent_dices and fmean(map(float, self._recent_dices)) >= MIN_TRAINING_DICE:
            self._model.set_members([*self._model.generators, *self._members])

    def _build_members(self) -> list[EnsembleMember]:
        members = []
        for name, axis in multiplanar.ORTHOGONAL_SLICE_AXES.items():
            spec = MemberSpec(name, PLAIN_UNET, slice_axis=axis)
            members.append(EnsembleMember(spec, self._model.plan, len(self._model.structures)))
            initialize_weights(members[-1], self._teacher.sampler.rng)
            members[-1].network.set_background_logit(INITIAL_BACKGROUND_LOGIT)
        return members

    def _build_method(self, member: EnsembleMember) -> TrainingMethod:
        teacher, device = self._teacher, self._teacher.device
        recipe = Recipe(
            {member.spec.name: member.spec.config},
            labelled_batch_size=2 * teacher.recipe.labelled_batch_size,
            adversarial_weight=0.0,
        )
        seed = int(torch.randint(2**62, (), generator=teacher.sampler.rng))
        member.to(device, memory_format=get_memory_format(device))  # type: ignore[call-overload]
        sampler = PatchSampler(
            member.plan, device, self._build_pool(member), None, seed, INTENSITY_STRENGTH
        )
        return build_method([member], recipe, sampler)

    def _build_pool(self, member: EnsembleMember) -> LabelledPool:
        plan, axis = self._model.plan, member.spec.slice_axis
        slice_sizes = [labels.swapaxes(0, axis).shape[2:] for _, labels in self._pseudo_labels]
        canvas_size = torch.tensor(slice_sizes).amax(0).tolist()
        images, sizes, soft_labels = [], [], []
        for case, labels in self._pseudo_labels:
            plane = plan.get_prediction_plane(case.grid)
            volume = read_cached_volume(self._split.study, case, plan, plane)
            inputs = multiplanar.build_orthogonal_inputs(volume, member.plan, len(labels), axis)
            images.append(pad_or_crop_images(inputs.half(), canvas_size))
            sizes += [inputs.shape[2:]] * len(inputs)
            soft_labels.append(pad_or_crop_images(labels.swapaxes(0, axis), canvas_size))
        return LabelledPool(
            torch.cat(images),
            torch.tensor(sizes),
            torch.cat(soft_labels),
            mirrored_classes=self._mirrored_classes if axis == MIRRORABLE_SLICE_AXIS else None,
        )

"""The phase between training steps in which the model segments whole training cases.

The first such phase validates the model on the held-out patients, whose labels then join the
training. Each gives new pseudo-labels.
"""

import contextlib
import math
from collections.abc import Collection, Sequence

import numpy as np
import torch

from cogan.errors import CoganError
from cogan.inference.postprocessing_selection import select_postprocessing_steps
from cogan.io.case import Case
from cogan.methods.recipes import Recipe
from cogan.model.model import Model
from cogan.quality.fitting import fit_calibration
from cogan.study.annotations import SliceKey
from cogan.study.split import TrainingSplit
from cogan.training import validation
from cogan.training.phases import Phase
from cogan.training.pools import LabelledPool
from cogan.training.pseudo_labels import (
    PseudoLabels,
    find_unreliable_structures,
    make_pseudo_labels,
)
from cogan.training.samplers import PatchSampler
from cogan.training.schedule import TrainingSchedule
from cogan.training.segmented_cases import SegmentedCase, segment_cached_case

# Of the generators' budget, what a phase may reach with any case, a held-out one, and its first.
BUDGET_FRACTION, VALIDATION_BUDGET_FRACTION, FIRST_CASE_BUDGET_FRACTION = 0.08, 0.12, 0.3
HELD_OUT_CASES_PER_ROUND = 4
# Of all segmented cases: what takes a fraction of a second, and what is held in memory.
MIN_VOXEL_COUNT, MAX_VOXEL_COUNT = 2**17, 2**27
STEP_COST_RATIO = 4  # a pixel in a training step costs as much as this many predicted ones
HELD_OUT_SAMPLING_WEIGHT = 2.5  # of a held-out slice once it is trained on


class SelfTraining:
    """What `sampler` draws from at each stage of the training of `model`.

    Args:
        split: The cases and labels of the training.
        model: The model in training.
        recipe: Its recipe.
        sampler: Its sampler.
        labelled: The pool of all labels, and their keys.
        unlabelled_keys: The slices that may be pseudo-labelled.
    """

    def __init__(
        self,
        split: TrainingSplit,
        model: Model,
        recipe: Recipe,
        sampler: PatchSampler,
        labelled: tuple[LabelledPool, list[SliceKey]],
        unlabelled_keys: Collection[SliceKey],
    ) -> None:
        self.split, self.model, self.recipe, self._sampler = split, model, recipe, sampler
        self._labelled_pool, self._labelled_keys = labelled
        self._unlabelled_keys = set(unlabelled_keys)
        self.pseudo_labels: PseudoLabels | None = None

    def update_sampler(self, schedule: TrainingSchedule) -> None:
        """Give the sampler the labels and pseudo-labels for the stage that `schedule` is at."""
        patients = [self.split.cases[key.case_name].patient for key in self._labelled_keys]
        is_held_out = torch.tensor([p in (schedule.validation_patients or ()) for p in patients])
        if is_held_out.all():  # a resumed study may have lost all other labels
            schedule.validation_patients, is_held_out = (), ~is_held_out
        held_out_weight = HELD_OUT_SAMPLING_WEIGHT if schedule.segmentation_count else 0.0
        self._sampler.set_labelled_pool(
            self._labelled_pool, torch.where(is_held_out, held_out_weight, 1.0)
        )
        pool = None
        if self.pseudo_labels:
            pool = self.pseudo_labels.build_pool(self.split, self.model.plan, self._unlabelled_keys)
        self._sampler.set_pseudo_labelled_pool(pool)

    def order_cases(self, held_out_patients: Collection[str], seed: int) -> list[Case]:
        """Return the cases to segment, of which the budget may reach only the first.

        Each round has `HELD_OUT_CASES_PER_ROUND` held-out cases, another labelled one, whose labels
        guard the post-processing, and an unlabelled one.
        """
        rng, cases = np.random.default_rng(seed), self.split.cases
        labelled_names = {key.case_name for key in self._labelled_keys}
        usable_names = {key.case_name for key in self._unlabelled_keys}
        held_out_names = {n for n in labelled_names if cases[n].patient in held_out_patients}
        ranks: dict[str, float] = {}
        for names, count_per_round in (
            (held_out_names, HELD_OUT_CASES_PER_ROUND),
            (labelled_names - held_out_names, 1),
            (usable_names - labelled_names, 1),
        ):
            order = sorted(
                rng.permutation(sorted(names)).tolist(), key=lambda n: n not in usable_names
            )
            ranks |= {name: index // count_per_round for index, name in enumerate(order)}
        return [cases[name] for name in sorted(ranks, key=ranks.__getitem__)]

    def update_from_segmented_cases(
        self, cases: Sequence[SegmentedCase], held_out_patients: Collection[str] | None
    ) -> None:
        """Renew the pseudo-labels and, unless `held_out_patients` is None, validate the model."""
        model, patients = self.model, held_out_patients or ()
        labels = [
            validation.read_case_labels(self.split, case, case.case.patient not in patients)
            for case in cases
        ]
        if held_out_patients is not None:
            pairs = zip(cases, labels, strict=True)
            model.postprocessing_steps = select_postprocessing_steps(
                (
                    validation.pair_with_labels(case, truth, patients)
                    for case, truth in pairs
                    if truth
                ),
                len(model.structures),
            )
        cases = [case.with_postprocessing(model) for case in cases]
        measured = [
            validation.measure_case(case, truth, patients)
            for case, truth in zip(cases, labels, strict=True)
        ]
        if held_out_patients is not None:
            model.calibration = fit_calibration(measured)
        if self.recipe.pseudo_label_fraction:
            self.pseudo_labels = make_pseudo_labels(
                self.split,
                model.plan,
                cases,
                find_unreliable_structures(measured),
                self._unlabelled_keys,
            )


class SegmentationPhase(Phase):
    """Segments one case in each iteration, for the pass `pass_index` of `self_training`."""

    is_resumable = True  # it changes no weight, so a resumed run repeats it

    def __init__(self, self_training: SelfTraining, pass_index: int) -> None:
        self._self_training, self._pass_index = self_training, pass_index
        self._model = self_training.model
        self._pending_cases: list[Case] | None = None
        self._segmented_cases: list[SegmentedCase] = []
        self._start_seconds, self._voxel_count = 0.0, 0

    def is_finished(self, schedule: TrainingSchedule) -> bool:
        return schedule.segmentation_count > self._pass_index

    def run_iteration(self, schedule: TrainingSchedule) -> int:
        training = self._self_training
        patients = None if self._pass_index else schedule.validation_patients
        if self._pending_cases is None:
            is_useful = patients is not None or training.recipe.pseudo_label_fraction
            self._pending_cases = (
                training.order_cases(patients or (), self._pass_index) if is_useful else []
            )
            self._start_seconds, self._model = schedule.seconds, training.model.freeze()
        while self._pending_cases:
            case = self._pending_cases.pop(0)
            if self._fits_budget(schedule, case, case.patient in (patients or ())):
                with contextlib.suppress(CoganError):  # prediction reports an unreadable image
                    segmented = segment_cached_case(self._model, training.split.study, case)
                    self._segmented_cases.append(segmented)
                    self._voxel_count += segmented.mask.size
                return 0
        if self._segmented_cases:
            training.update_from_segmented_cases(self._segmented_cases, patients)
        self._segmented_cases = []
        schedule.segmentation_count += 1
        training.update_sampler(schedule)
        return 0

    def describe_stage(self) -> str:
        return "Segmenting whole patients, to check the model"

    def reduce_batch_size(self) -> bool:
        has_cases = bool(self._pending_cases or self._segmented_cases)
        self._pending_cases, self._segmented_cases = [], self._segmented_cases[:-1]
        return has_cases

    def _fits_budget(self, schedule: TrainingSchedule, case: Case, is_held_out: bool) -> bool:
        """Return whether `case` is expected to be segmented within the time and memory bounds."""
        training, plan = self._self_training, self._model.plan
        plane = plan.get_prediction_plane(case.grid)
        working_size = plan.get_working_size(case.grid, plane)
        voxel_count = self._voxel_count + case.grid.get_view_shape(plane)[0] * math.prod(
            working_size
        )
        step_pixel_count = training.recipe.labelled_batch_size * math.prod(plan.patch_size)
        cost = voxel_count / (STEP_COST_RATIO * step_pixel_count)  # in steps
        if not schedule.counts_steps:
            cost *= schedule.seconds / max(schedule.step_count, 1)
            if self._voxel_count:
                cost = (schedule.seconds - self._start_seconds) * voxel_count / self._voxel_count
        fraction = VALIDATION_BUDGET_FRACTION if is_held_out else BUDGET_FRACTION
        if not self._voxel_count:  # the first estimate ignores what prediction skips
            return (
                cost < FIRST_CASE_BUDGET_FRACTION * schedule.budget or voxel_count < MIN_VOXEL_COUNT
            )
        max_cost = fraction * (1 - schedule.orthogonal_fraction) * schedule.budget
        return voxel_count < MIN_VOXEL_COUNT or (cost < max_cost and voxel_count < MAX_VOXEL_COUNT)

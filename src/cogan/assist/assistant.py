"""The proposal model: it trains while a person labels, proposes masks and suggests slices."""

from collections import Counter
from collections.abc import Callable, Collection

import numpy as np

from cogan.assist.active_learning import (
    SliceCandidate,
    compute_thumbnail_features,
    select_candidate,
)
from cogan.assist.diversity import select_diverse_slice
from cogan.assist.proposal_phase import ProposalPhase
from cogan.files import MODEL_DESCRIPTION_FILE, MODEL_WEIGHTS_FILE
from cogan.inference.segmentation import segment_slice
from cogan.io.scan import Scan
from cogan.methods.recipes import OFFLINE_PROPOSAL_RECIPE, PROPOSAL_RECIPE
from cogan.model.model import Model
from cogan.model.preprocessing import pad_or_crop_images
from cogan.model.serialization import load_model, save_model
from cogan.nets.imagenet import WeightsError
from cogan.study.annotations import SliceKey
from cogan.study.labels import Label
from cogan.study.runs import Run, list_runs
from cogan.study.split import TrainingSplit, verify_labelled_images
from cogan.study.study import Study
from cogan.tasks import Problem, Task
from cogan.training.builders import build_model, has_same_structures
from cogan.training.image_cache import PROPOSAL_MODEL_DIRECTORY_NAME
from cogan.training.phases import run_phases
from cogan.training.pools import build_labelled_pool
from cogan.training.schedule import TrainingSchedule
from cogan.training.settings import read_run_settings

METHOD_NAME = "quick"  # stored in its model.json
TRAINING_SECONDS = 40  # after each new label; then the processor idles
MAX_LABEL_COUNT = 400  # the latest ones, so that reloading stays quick


class Assistant:
    """The proposal model of `study`, in the study's plane.

    One thread calls `reload_labels` and `train`. Any other may propose masks and suggest slices.
    """

    def __init__(self, study: Study, seed: int = 0) -> None:
        self.study, self._seed = study, seed
        self.model: Model | None = None  # an immutable snapshot, replaced after each `train`
        self._model_directory = study.directory / PROPOSAL_MODEL_DIRECTORY_NAME
        self._labels: list[Label] = []
        self._phase: ProposalPhase | None = None
        self._remaining_seconds = 0.0
        self._has_unsaved_model = False
        self._candidates: tuple[SliceCandidate, ...] = ()
        self._label_features: list[np.ndarray] = []

    @property
    def needs_training(self) -> bool:
        """Whether there is training time left for the current labels, or no model yet."""
        return self._phase is not None and (self._remaining_seconds > 0 or self.model is None)

    def reload_labels(self) -> Task[bool]:
        """Train on the study's current labels from now on. Return whether they had changed."""
        study = self.study
        labels = [label for label in study.read_training_labels() if study.is_in_plane(label.key)]
        if labels == self._labels:
            return False
        if all(label.is_empty for label in labels):
            self._labels, self._phase = [], None  # its pool may hold a case that is now excluded
            return False
        split = TrainingSplit.from_study(study).with_labels(labels[-MAX_LABEL_COUNT:])
        split = yield from verify_labelled_images(split)
        if self._phase is None:
            self.model = self._load_newest_model(split)
            model = self.model or (yield from self._build_model(split))
            pool, _ = yield from build_labelled_pool(split, model.plan)
            self._phase = ProposalPhase(study, model.clone(), pool, self._seed, bool(self.model))
        else:
            model = self._phase.averaged_model
            pool, _ = yield from build_labelled_pool(split, model.plan)
            self._phase.sampler.set_labelled_pool(pool)
        self._label_features = [
            compute_thumbnail_features(pad_or_crop_images(image[None], size))[0]
            for image, size in zip(pool.images, pool.sizes.tolist(), strict=True)
        ]
        self._labels, self._remaining_seconds = labels, TRAINING_SECONDS
        return True

    def train(self, seconds: float, should_continue: Callable[[], bool] = lambda: True) -> None:
        """Train for `seconds`, or until `should_continue` returns False, and publish `model`."""
        self._remaining_seconds -= seconds
        self.run_schedule(TrainingSchedule(seconds, counts_steps=False), should_continue)

    def run_schedule(
        self, schedule: TrainingSchedule, should_continue: Callable[[], bool] = lambda: True
    ) -> None:
        """Do as `train` for the budget of `schedule`, which may count steps."""
        if not (phase := self._phase):
            return
        for _ in run_phases([phase], schedule, lambda: not should_continue()):
            pass
        if phase.can_propose:
            self.model, self._has_unsaved_model = phase.averaged_model.clone(), True
            self._candidates = tuple(phase.candidates)

    def save(self) -> None:
        """Write `model` into the study, if it has changed."""
        if self.model and self._has_unsaved_model:
            save_model(self.model, self._model_directory)
            self._has_unsaved_model = False

    def propose_mask(self, scan: Scan, slice_index: int) -> np.ndarray | None:
        """Return the mask (row, column) of one slice of `scan`, or None without a model."""
        return segment_slice(model, scan, slice_index) if (model := self.model) else None

    def suggest_slice(self, excluded_keys: Collection[SliceKey] = ()) -> SliceKey | None:
        """Return the next slice to label outside `excluded_keys`, or None if none is left."""
        used_keys = {*self.study.read_plane_labels(), *excluded_keys}
        case_names = {case.name for case in self.study.unapproved_cases}
        candidates = [c for c in self._candidates if c.key.case_name in case_names]
        used_features = [
            *self._label_features,
            *(c.features for c in candidates if c.key in used_keys),
        ]
        uncertain_key = select_candidate(candidates, used_keys, np.array(used_features))
        diverse_key = select_diverse_slice(self.study, used_keys, self._seed)
        if not (uncertain_key and diverse_key):
            return diverse_key
        # If both generators miss a patient's structure, they do not disagree about it.
        counts = Counter(key.case_name for key in used_keys)
        is_unbalanced = counts[uncertain_key.case_name] > 2 * counts[diverse_key.case_name] + 1
        return diverse_key if is_unbalanced else uncertain_key

    def _build_model(self, split: TrainingSplit) -> Task[Model]:
        try:
            return (yield from build_model(split, METHOD_NAME, PROPOSAL_RECIPE, self._seed))
        except WeightsError:
            yield Problem(
                "The ImageNet weights could not be downloaded, so proposals learn without them, "
                "and more slowly.",
                is_failure=False,
            )
            return (yield from build_model(split, METHOD_NAME, OFFLINE_PROPOSAL_RECIPE, self._seed))

    def _load_newest_model(self, split: TrainingSplit) -> Model | None:
        """Return the newer of the saved proposal model and the last suitable run's model."""
        runs = [run for run in list_runs(self.study) if _is_suitable_for_proposals(run)]
        directories = [self._model_directory, *(run.model_directory for run in runs[-1:])]
        if not (
            directories := [
                path for path in directories if (path / MODEL_DESCRIPTION_FILE).exists()
            ]
        ):
            return None
        model = load_model(
            max(directories, key=lambda path: (path / MODEL_WEIGHTS_FILE).stat().st_mtime)
        )
        model.set_members(model.generators)
        has_plane = any(key.plane in model.plan.planes for key in split.labels)
        return model if has_plane and has_same_structures(model, split) else None


def _is_suitable_for_proposals(run: Run) -> bool:
    """Return False for a paper recipe, which is slow, or one generator, which cannot disagree."""
    return read_run_settings(run).recipe == "fast" and run.read_record().generator_count > 1

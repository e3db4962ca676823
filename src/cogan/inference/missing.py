"""Segmenting the cases that Review or an export needs. Torch is imported only if there are any."""

import threading
from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING

from cogan.io.case import Case
from cogan.study.runs import Run
from cogan.study.study import Study
from cogan.tasks import Task, process_items

if TYPE_CHECKING:
    from cogan.model.model import Model

_prediction_lock = threading.Lock()  # no two jobs segment the same case, or compete for memory


class Predictor:
    """Segments cases on demand, and loads each model at most once."""

    def __init__(self) -> None:
        self._models: dict[Run, Model] = {}

    def load_model(self, run: Run) -> Model:
        """Return the model of `run`. Only this and prediction import torch."""
        from cogan.model.serialization import load_model

        if run not in self._models:
            self._models[run] = load_model(run.model_directory).freeze()
        return self._models[run]

    def ensure_prediction(self, study: Study, run: Run, case: Case) -> None:
        """Segment `case` with `run`, unless it has a prediction."""
        if not run.has_prediction(case.name):
            from cogan.inference.segmentation import segment_scan

            with _prediction_lock:
                if not run.has_prediction(case.name):
                    model = self.load_model(run)
                    scan = study.read_scan(case, model.plan.get_prediction_plane(case.grid))
                    run.write_prediction(case.name, segment_scan(model, scan))


def segment_missing_cases(study: Study, run: Run, cases: Iterable[Case]) -> Task[None]:
    """Store in `run` a prediction for each of `cases` that has none."""
    if missing_cases := [case for case in cases if not run.has_prediction(case.name)]:
        predictor = Predictor()
        predictor.load_model(run)  # an unreadable model is one error, not one for each case
        segment = partial(predictor.ensure_prediction, study, run)
        yield from process_items("Segmenting patients", missing_cases, segment)


def complete_current_masks(study: Study, run: Run | None, cases: Iterable[Case]) -> Task[None]:
    """Segment those of `cases` whose current mask takes any structure from `run`."""
    if run:
        class_count, infos = run.read_record().structure_count, study.masks.read_infos()
        frozen_names = {n for n, s in study.states.read_states().items() if s.status.is_final}
        complete_names = frozen_names | {
            n for n, i in infos.items() if i.class_count >= class_count
        }
        yield from segment_missing_cases(
            study, run, (case for case in cases if case.name not in complete_names)
        )

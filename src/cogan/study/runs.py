"""What each training run leaves in the study: its record, model, checkpoint and predictions."""

import hashlib
import itertools
import shutil
from dataclasses import dataclass
from pathlib import Path

from cogan.files import (
    MODEL_DESCRIPTION_FILE,
    MODEL_FILES,
    read_json,
    write_files_atomically,
    write_json,
)
from cogan.io.grid import Plane
from cogan.quality.calibration import CALIBRATION_FIELD, CALIBRATION_KEY, Calibration
from cogan.quality.evidence import CaseEvidence
from cogan.study.annotations import SliceKey
from cogan.study.prediction import Prediction, read_evidence, read_prediction, write_prediction
from cogan.study.run_record import RUN_RECORD_SCHEMA, RunRecord
from cogan.study.study import Study

RECORD_FILE_NAME = "run.json"


@dataclass(frozen=True)
class Run:
    """One training's directory, `runs/NNNN` in a study."""

    directory: Path

    @classmethod
    def create(cls, study: Study) -> Run:
        """Create the next free run directory, so that no training overwrites an earlier model."""
        for run_id in itertools.count(1):
            try:
                (directory := study.directory / "runs" / f"{run_id:04}").mkdir(parents=True)
            except FileExistsError:
                continue
            break
        return cls(directory)

    @property
    def id(self) -> int:
        """The run's number in its study, from 1."""
        return int(self.directory.name)

    @property
    def title(self) -> str:
        """The run's number, method and training time, for display."""
        record = self.read_record()
        return f"Run {self.id}: {record.method_title}, {record.elapsed.seconds / 60:.1f} min"

    @property
    def model_directory(self) -> Path:
        """The directory of the saved model."""
        return self.directory / "model"

    @property
    def checkpoint_path(self) -> Path:
        """The checkpoint file, which exists until the run has finished."""
        return self.directory / "checkpoint.safetensors"

    @property
    def spot_check_path(self) -> Path:
        """The file of the random sample, which is deleted with the predictions that it checks."""
        return self.directory / "predictions" / "spot-check.json"

    @property
    def is_resumable(self) -> bool:
        """Whether the run was stopped or killed before its budget was used."""
        return self.checkpoint_path.exists()

    def export_model(self, output_directory: Path) -> None:
        """Copy the model into `output_directory`, replacing an earlier model as a whole."""
        targets = [output_directory / name for name in MODEL_FILES]
        with write_files_atomically(targets, invalidate_last=True) as temporary_paths:
            for name, path in zip(MODEL_FILES, temporary_paths, strict=True):
                shutil.copyfile(self.model_directory / name, path)

    def read_record(self) -> RunRecord:
        """Return the stored record."""
        return RUN_RECORD_SCHEMA.load(read_json(self.directory / RECORD_FILE_NAME))

    def read_calibration(self) -> Calibration | None:
        """Return the model's calibration, without loading the model."""
        description = read_json(self.model_directory / MODEL_DESCRIPTION_FILE)
        return CALIBRATION_FIELD.load(description.get(CALIBRATION_KEY))

    def write_record(self, record: RunRecord) -> None:
        """Store `record` atomically."""
        write_json(self.directory / RECORD_FILE_NAME, RUN_RECORD_SCHEMA.dump(record))

    def find_label_changes(self, study: Study) -> tuple[list[SliceKey], list[SliceKey]]:
        """Return the slices whose label changed since this training, and the new ones."""
        record, labels = self.read_record(), study.read_training_labels()
        current_ids = {label.key: label.id for label in labels}
        infos = study.read_approved_infos()

        def is_changed(key: SliceKey, label_id: int) -> bool:
            if label_id < 0:
                return key.case_name not in infos or infos[key.case_name].id != -label_id
            return current_ids.get(key, 0) != label_id

        changed = [key for key, label_id in record.label_ids.items() if is_changed(key, label_id)]
        new_keys = [label.key for label in labels if label.id > record.newest_label_id]
        for name, info in infos.items():
            if info.id > record.newest_mask_id:
                new_keys += study.list_slice_keys(study.cases[name])
        known_keys = {*changed, *(key for key, label_id in record.label_ids.items() if label_id)}
        return changed, [key for key in dict.fromkeys(new_keys) if key not in known_keys]

    def delete_predictions(self) -> None:
        """Delete all predictions, before the model changes."""
        if (directory := self.directory / "predictions").exists():
            shutil.rmtree(directory)

    def has_prediction(self, case_name: str) -> bool:
        """Return whether a prediction for `case_name` is stored."""
        return self._get_prediction_path(case_name).exists()

    def write_prediction(self, case_name: str, prediction: Prediction) -> None:
        """Store `prediction` for `case_name`."""
        write_prediction(prediction, self._get_prediction_path(case_name))

    def read_prediction(
        self, case_name: str, plane: Plane, with_generators: bool = True
    ) -> Prediction:
        """Return the prediction for `case_name` in `plane`, with or without generator masks."""
        return read_prediction(self._get_prediction_path(case_name), with_generators).to_plane(
            plane
        )

    def read_evidence(self, case_name: str) -> CaseEvidence | None:
        """Return the evidence of the prediction for `case_name`, or None if there is none."""
        path = self._get_prediction_path(case_name)
        return read_evidence(path) if path.exists() else None

    def get_comparison_path(self, case_name: str) -> Path:
        """Return the file that caches how the prediction differs from the approved mask."""
        return self._get_prediction_path(case_name).with_suffix(".json")

    def _get_prediction_path(self, case_name: str) -> Path:
        digest = hashlib.sha256(case_name.encode()).hexdigest()[:16]
        return self.directory / "predictions" / f"{digest}.npz"


def list_runs(study: Study) -> list[Run]:
    """Return the runs of `study` that have a model, oldest first."""
    return [Run(path.parent) for path in sorted(study.directory.glob(f"runs/*/{RECORD_FILE_NAME}"))]


def find_latest_run(study: Study, case_name: str) -> Run | None:
    """Return the newest run that has a prediction for `case_name`, or None."""
    return next((run for run in reversed(list_runs(study)) if run.has_prediction(case_name)), None)

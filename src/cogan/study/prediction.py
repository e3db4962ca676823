"""What a model predicts for one case, and its stored form."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from cogan.files import write_file_atomically
from cogan.io.grid import Plane, change_plane
from cogan.memory import copy_mask
from cogan.quality.evidence import EVIDENCE_SCHEMA, CaseEvidence

# Every other array in a file is a generator's mask, under its name in lower case.
RESERVED_KEYS = "final", "plane", "disagreement", "evidence"
MASK_KEY, PLANE_KEY, DISAGREEMENT_KEY, EVIDENCE_KEY = RESERVED_KEYS


@dataclass(frozen=True, eq=False)
class Prediction:
    """Masks of class indices, as uint8 (slice, row, column) in `plane`."""

    mask: np.ndarray  # the ensemble's, post-processed
    generator_masks: Mapping[str, np.ndarray]  # by member name
    plane: Plane
    disagreement: float  # between the generators, from 0 to 1
    evidence: CaseEvidence | None = None  # a stored one is read apart, by `read_evidence`

    def to_plane(self, plane: Plane) -> Prediction:
        """Return views of the masks in `plane`."""
        views = {n: change_plane(m, self.plane, plane) for n, m in self.generator_masks.items()}
        mask = change_plane(self.mask, self.plane, plane)
        return replace(self, mask=mask, generator_masks=views, plane=plane)


def write_prediction(prediction: Prediction, path: Path) -> None:
    """Write `prediction` atomically as a compressed `.npz` file."""
    arrays = {name.lower(): mask for name, mask in prediction.generator_masks.items()} | {
        MASK_KEY: prediction.mask,
        PLANE_KEY: np.array(prediction.plane),
        DISAGREEMENT_KEY: np.array(prediction.disagreement),
    }
    if prediction.evidence:
        text = json.dumps(EVIDENCE_SCHEMA.dump(prediction.evidence))
        arrays[EVIDENCE_KEY] = np.array(text.encode())
    with write_file_atomically(path) as temporary_path:
        np.savez_compressed(temporary_path, allow_pickle=False, **arrays)


def read_evidence(path: Path) -> CaseEvidence | None:
    """Return the evidence in `path` without decoding a mask, or None for an older prediction."""
    with np.load(path, allow_pickle=False) as arrays:
        stored = arrays.get(EVIDENCE_KEY)
    return None if stored is None else EVIDENCE_SCHEMA.load(json.loads(stored.item()))


def read_prediction(path: Path, with_generators: bool = True) -> Prediction:
    """Return the prediction in `path`. Without `with_generators`, their masks are not read."""
    with np.load(path, allow_pickle=False) as arrays:
        keys = [key for key in arrays if key not in RESERVED_KEYS] if with_generators else []
        return Prediction(
            copy_mask(arrays[MASK_KEY]),
            {key.upper(): copy_mask(arrays[key]) for key in keys},
            arrays[PLANE_KEY].item(),
            arrays[DISAGREEMENT_KEY].item(),
        )

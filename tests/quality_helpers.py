"""Synthetic probabilities whose true errors are known."""

import numpy as np
import torch
from scipy.special import expit

from cogan.files import read_json, write_json
from cogan.inference.evidence import EvidenceAccumulator
from cogan.inference.probabilities import ProbabilityBatch
from cogan.io.grid import Grid
from cogan.io.structures import IGNORE
from cogan.quality.calibration import CALIBRATION_FIELD
from cogan.quality.fitting import CalibrationCase, fit_calibration

SHAPE = (12, 32, 32)
GRID = Grid(SHAPE[::-1], np.diag([2.0, 2.0, 5.0, 1.0]))
SLICES = np.linspace(0, 1, 32 * 32).reshape(1, 1, 32, 32)


def compute_depth(radius, center=(5.5, 16, 16)):
    """Return the distance in pixels inside an ellipsoid, which is negative outside it."""
    offsets = np.indices(SHAPE) - np.reshape(center, (3, 1, 1, 1))
    return radius - np.sqrt((2.5 * offsets[0]) ** 2 + offsets[1] ** 2 + offsets[2] ** 2)


def accumulate(*generator_probabilities, grid=GRID):
    """Return the accumulator and the mask for each generator's foreground probability."""
    foreground = torch.tensor(np.array(generator_probabilities), dtype=torch.float32)
    by_generator = torch.stack([1 - foreground, foreground], 2)
    accumulator = EvidenceAccumulator(grid, "axial")
    for start in range(0, foreground.shape[1], 5):
        batch = by_generator[:, start : start + 5]
        indices = range(start, start + batch.shape[1])
        accumulator.add_batch(ProbabilityBatch(indices, batch, batch.mean(0)))
    return accumulator, (foreground.mean(0) > 0.5).numpy().astype(np.uint8)


def measure_depth(depth, blur=0.5, slices=SLICES):
    accumulator, mask = accumulate(expit(depth / blur))
    return accumulator.measure_case(mask, slices)


def simulate_case(rng, patient, overconfidence=2.0, labelled_count=0, is_held_out=True):
    """Return a `CalibrationCase`, its mask and its truth. Errors grow with the blur."""
    radius, blur = rng.uniform(8, 11), rng.uniform(0.2, 0.8)
    accumulator, mask = accumulate(expit(compute_depth(radius) / blur))
    angle, shift = rng.uniform(0, 2 * np.pi), overconfidence * blur
    center = (5.5, 16 + 2 * shift * np.cos(angle), 16 + 2 * shift * np.sin(angle))
    truth = (compute_depth(radius + shift * rng.normal(0, 0.5), center) > 0).astype(np.uint8)
    labels = np.full_like(truth, IGNORE)
    indices = rng.choice(len(truth), labelled_count, replace=False)
    labels[indices] = truth[indices]
    comparison = accumulator.compare_with_labels(mask, labels) if labelled_count else None
    evidence = accumulator.measure_case(mask, SLICES)
    is_held_out = is_held_out and labelled_count > 0
    return CalibrationCase(patient, evidence, comparison, is_held_out), mask, truth


def calibrate_model(model_directory, cases):
    """Store in the model a calibration for `cases`, or none for no cases."""
    calibration = fit_calibration(cases) if cases else None
    path = model_directory / "model.json"
    write_json(path, read_json(path) | {"calibration": CALIBRATION_FIELD.dump(calibration)})


def simulate_cases(seed=0, held_out_count=6, overconfidence=2.0):
    rng = np.random.default_rng(seed)
    return [
        simulate_case(rng, f"patient{index}", overconfidence, 4 * (index < held_out_count))[0]
        for index in range(16)
    ]

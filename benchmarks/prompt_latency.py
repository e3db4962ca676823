"""The Label step's response times with the real prompt model, while the proposal model trains.

    xvfb-run -s "-screen 0 1366x768x24" python benchmarks/prompt_latency.py DATA [options]

DATA needs masks. A simulated reader corrects each proposal with clicks in its largest errors, and
confirms it. The prompt model must be installed: run `napari-cogan weights --prompts` first.
"""

import argparse
import os
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from qtpy.QtCore import Qt
from scipy import ndimage
from window_driver import LEFT_BUTTON, WindowDriver, print_peak_memory

from cogan.io.layouts import find_dataset
from cogan.prompts.weights import has_weights
from cogan.study.create import Setup, create_study
from cogan.study.study import Study
from cogan.tasks import finish

CASE_COUNT = 6
CLICK_TARGET_SECONDS, CONFIRM_TARGET_SECONDS = 0.15, 0.2


def create_labelled_study(data_directory: Path, study_directory: Path) -> Study:
    """Return a study of the first cases, each with its fullest slice confirmed."""
    dataset = finish(find_dataset(data_directory))
    dataset = replace(dataset, cases=dataset.cases[:CASE_COUNT])
    study = finish(create_study(study_directory, dataset, Setup(mask_use="reference")))
    for case in dataset.cases:
        truth = study.read_ground_truth(case).values
        index = int(np.count_nonzero(truth, axis=(1, 2)).argmax())
        study.labels.confirm({study.get_slice_key(case, index): truth[index]}, "simulated")
    study.set(step="Label")
    return study


def find_largest_error(mask: np.ndarray, truth: np.ndarray) -> tuple[int, tuple, bool] | None:
    """Return the class index and center of the thickest error, and whether it is missing."""
    errors = [
        (class_index, ndimage.distance_transform_edt(error), is_missing)
        for class_index in np.setdiff1d([mask, truth], 0).tolist()
        for is_missing, error in (
            (True, (truth == class_index) & (mask == 0)),
            (False, (truth != class_index) & (mask == class_index)),
        )
        if error.any()
    ]
    if not errors:
        return None
    class_index, depth, is_missing = max(errors, key=lambda error: error[1].max())
    return class_index, np.unravel_index(depth.argmax(), depth.shape), is_missing


def print_percentiles(name: str, timings: list[tuple[float, float]], target: float) -> None:
    median, percentile = np.percentile([seconds for seconds, _ in timings], [50, 95])
    print(
        f"{name:26}{len(timings):3} times, median {1000 * median:5.0f} ms, "
        f"95th percentile {1000 * percentile:5.0f} ms (target {1000 * target:.0f})"
    )


def measure_labelling(driver: WindowDriver, options: argparse.Namespace) -> None:
    panel, workspace = driver.dock.label, driver.workspace
    painter, prompts, study = panel.painter, panel.prompts.controller, workspace.study
    truths = {name: study.read_ground_truth(case).values for name, case in study.cases.items()}
    startup = driver.wait_until(lambda: workspace.prompts.is_loaded and panel.controller.has_model)
    driver.wait_for_seconds(options.slice_seconds)
    clicks, confirms, waits, training_count = [], [], [], 0
    for _ in range(options.slices):
        key = workspace.slice_key
        truth = truths[key.case_name][key.slice_index]
        waits.append(driver.wait_for_seconds(options.slice_seconds))
        for _ in range(options.clicks):
            if error := find_largest_error(painter.mask, truth):
                painter.layer.selected_label, pixel, is_missing = error
                button = LEFT_BUTTON if is_missing else Qt.MouseButton.RightButton
                training_count += panel.controller.is_training_proposal_model
                click = partial(driver.drag_pixels, [pixel], button)
                clicks.append(driver.measure(click, lambda: not prompts.is_busy))
                waits.append(driver.wait_for_seconds(options.click_seconds))
        confirms.append(
            driver.measure(
                partial(driver.press_key, "k" if painter.mask.any() else "y"),
                lambda key=key: workspace.slice_key != key and painter.has_unedited_proposal,
            )
        )
    print_percentiles("Click to drawn", clicks, CLICK_TARGET_SECONDS)
    print_percentiles("Confirm to next proposal", confirms, CONFIRM_TARGET_SECONDS)
    print(f"The proposal model was training at {training_count} of {len(clicks)} clicks")
    stall = max(stall for _, stall in (*clicks, *confirms, *waits))
    print(f"Longest stall {1000 * stall:.0f} ms")
    print(f"Loading both models {startup[0]:.1f} s, longest stall {1000 * startup[1]:.0f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--slices", type=int, default=14)
    parser.add_argument("--clicks", type=int, default=3, help="at most, on each slice")
    parser.add_argument("--slice-seconds", type=float, default=2, help="before the first click")
    parser.add_argument("--click-seconds", type=float, default=0.8, help="after each click")
    options = parser.parse_args()
    if not has_weights():
        parser.error("the prompt model is not installed")
    with tempfile.TemporaryDirectory() as temporary_directory:
        os.environ["XDG_CONFIG_HOME"] = temporary_directory
        study = create_labelled_study(options.data, Path(temporary_directory, "study"))
        driver = WindowDriver()
        driver.open_study(study.directory)
        driver.wait_until(lambda: driver.dock.label.prompts.controller.is_selected)
        measure_labelling(driver, options)
        print_peak_memory()
        driver.close()


if __name__ == "__main__":
    main()

"""The whole job in a real window, from training to the results table, with the actions counted.

    xvfb-run -s "-screen 0 1366x768x24" python benchmarks/finish_study.py DATA OUTPUT [--minutes M]

DATA is a fully labelled data set of axial volumes, of which 100 random slices become labels. A
simulated reader then corrects each structure whose Dice is under 0.9, with mouse and key events,
tracing the ground truth. An action is a key press, a click or a stroke.
"""

import argparse
import csv
import json
import os
from collections.abc import Iterator
from pathlib import Path

import nibabel as nib
import numpy as np
from scipy import ndimage
from skimage.measure import find_contours
from window_driver import WindowDriver

from cogan.evaluation.metrics import compute_dice
from cogan.io.layouts import find_dataset
from cogan.study.create import Setup, create_study
from cogan.tasks import finish
from napari_cogan.panels.export_tasks import ExportKind

ACCEPTED_DICE = 0.9
KEY_SLICE_INTERVAL, MAX_PASS_COUNT = 3, 3
MIN_REGION_FRACTION = 0.06  # of the structure's largest slice; smaller errors are not traced


class SimulatedReader:
    """Corrects the mask that is open in the editor of `driver`."""

    def __init__(self, driver: WindowDriver) -> None:
        self._driver, self._editor = driver, driver.editor

    def correct_mask(self, truth: np.ndarray, class_count: int) -> None:
        """Correct each structure until it is acceptable, tracing more slices in each pass."""
        for pass_index in range(MAX_PASS_COUNT):
            for class_index in range(1, class_count + 1):
                true = truth == class_index
                if compute_dice(self._get_mask(class_index), true) < ACCEPTED_DICE:
                    self._delete_false_components(class_index, true)
                if compute_dice(self._get_mask(class_index), true) < ACCEPTED_DICE:
                    self._trace_key_slices(class_index, true, KEY_SLICE_INTERVAL - pass_index)

    def _get_mask(self, class_index: int) -> np.ndarray:
        self._driver.wait_until(lambda: not self._editor.is_busy)
        return self._editor.state.open_case.label_map == class_index

    def _use_tool(self, tool_name: str, key: str, voxels: np.ndarray) -> None:
        self._driver.show_axial_slice(int(voxels[0][0]))
        if self._editor.state.tool_name != tool_name:
            self._driver.press_key(key)
        self._driver.drag_voxels(voxels)
        self._driver.wait_until(lambda: not self._editor.is_busy)

    def _delete_false_components(self, class_index: int, true: np.ndarray) -> None:
        components, count = ndimage.label(self._get_mask(class_index), np.ones((3, 3, 3)))
        for component in (components == index for index in range(1, count + 1)):
            if component.sum() > 0.01 * true.sum() and not (component & true).any():
                depth = ndimage.distance_transform_edt(component, sampling=(99, 1, 1))
                voxel = np.unravel_index(depth.argmax(), depth.shape)
                self._use_tool("delete", "r", np.array([voxel]))

    def _trace_key_slices(self, class_index: int, true: np.ndarray, interval: int) -> None:
        mask, min_area = self._get_mask(class_index), MIN_REGION_FRACTION * true.sum((1, 2)).max()
        corrections = [
            [("scissors", "x", c) for c in trace_regions(predicted & ~expected, min_area)]
            + [("outline", "d", c) for c in trace_regions(expected & ~predicted, min_area)]
            for predicted, expected in zip(mask, true, strict=True)
        ]
        if any(corrections) and self._editor.class_index != class_index:
            self._driver.press_key(str(class_index))
        for (span,) in ndimage.find_objects(ndimage.label(list(map(bool, corrections)))[0]):
            key_indices = sorted({*range(span.start, span.stop, interval), span.stop - 1})
            for slice_index in key_indices:
                for tool_name, key, contour in corrections[slice_index]:
                    self._use_tool(tool_name, key, np.insert(contour, 0, slice_index, axis=1))
            if len(key_indices) < span.stop - span.start:
                self._driver.press_key(".")
                self._driver.wait_until(lambda: not self._editor.is_busy)


def trace_regions(errors: np.ndarray, min_area: float) -> Iterator[np.ndarray]:
    """Yield the outer contour (point, row and column) of each region of at least `min_area`."""
    regions, count = ndimage.label(ndimage.binary_opening(errors))
    for region in (regions == index for index in range(1, count + 1)):
        if region.sum() >= min_area:
            yield max(find_contours(np.pad(region, 1), 0.5), key=len) - 1


def compute_max_volume_error(table_path: Path, mask_directory: Path, structures: tuple) -> float:
    """Return the largest difference, in mL, between the table and the exported NIfTI masks."""
    errors = []
    for row in csv.DictReader(table_path.read_text(encoding="utf-8-sig").splitlines()):
        image = nib.load(mask_directory / f"{row['case']}.nii.gz")
        values, voxel_ml = np.asarray(image.dataobj), abs(np.linalg.det(image.affine)) / 1000
        assert row["status"] == "approved"
        for structure in structures:
            expected = np.count_nonzero(values == structure.value) * voxel_ml
            errors.append(abs(float(row[f"{structure.name}_volume_ml"]) - expected))
    return max(errors)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--minutes", type=float, default=5)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    os.environ["XDG_CONFIG_HOME"] = str(options.output.absolute() / "config")
    setup = Setup(mask_use="sample", seed=options.seed)
    study = finish(
        create_study(options.output / "study", finish(find_dataset(options.data)), setup)
    )
    driver = WindowDriver()
    session, reader = driver.review.session, SimulatedReader(driver)
    class_indices = range(1, len(study.structures) + 1)
    driver.open_study(study.directory)
    driver.select_step(2)
    driver.dock.train.form.minutes.setValue(options.minutes)
    driver.click_button(driver.dock.train.train_button)
    driver.wait_until(lambda: driver.review.isVisible())

    action_counts, dices = [], []
    for _ in study.cases:
        driver.wait_until(lambda: session.loaded and not session.state.status.is_final)
        truth, mask = study.read_ground_truth(session.case).values, session.loaded.mask.values
        first_action_count, original = driver.action_count, mask.copy()
        reader.correct_mask(truth, len(class_indices))
        driver.wait_until(lambda: not driver.editor.is_busy)
        dices += [
            [compute_dice(m == i, truth == i) for m in (original, mask)] for i in class_indices
        ]
        driver.press_key("k")
        action_counts.append(driver.action_count - first_action_count)

    table_path, mask_directory = options.output / "results.csv", options.output / "masks"
    for kind, target in ((ExportKind.TABLE, table_path), (ExportKind.MASKS, mask_directory)):
        driver.review.export.export(kind, target)  # in place of the menu and the file dialog
        driver.wait_until(lambda: not driver.jobs.get_user_jobs())
    driver.close()
    result = {
        "actions": driver.action_count,
        "actions_by_patient": sorted(action_counts),
        "mean_dice_before_and_after": np.nanmean(dices, axis=0).round(3).tolist(),
        "min_dice_before_and_after": np.nanmin(dices, axis=0).round(3).tolist(),
        "max_volume_error_ml": compute_max_volume_error(
            table_path, mask_directory, study.structures
        ),
    }
    print(json.dumps(result))


if __name__ == "__main__":
    main()

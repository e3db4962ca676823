"""The Review step's response times and memory on large synthetic CT.

    xvfb-run -s "-screen 0 1366x768x24" python benchmarks/review.py DIR [options]

The first call writes a study into DIR, in a separate process. Its predictions are synthetic: the
ground truth, shifted, with a false component on 13 slices. Each call works on a copy of the study.
"""

import argparse
import importlib
import multiprocessing
import os
import shutil
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from synthetic import write_multi_organ_volumes
from window_driver import CONTROL, WindowDriver, print_peak_memory, print_timings, run_event_loop

from cogan.io.layouts import find_dataset
from cogan.study.create import Setup, create_study
from cogan.study.prediction import Prediction
from cogan.tasks import finish
from cogan.training.settings import Settings

CASE_COUNT, REPEAT_COUNT = 8, 5
FALSE_COMPONENT_BOX = np.s_[100:113, 70:95, 240:270]


def write_study(directory: Path, slice_count: int, structure_count: int) -> None:
    from cogan.training.loop import train

    shape = 512, 512, slice_count
    data_directory = write_multi_organ_volumes(
        directory / "data", CASE_COUNT, shape, structure_count
    )
    dataset = finish(find_dataset(data_directory))
    study = finish(create_study(directory / "study", dataset, Setup(mask_use="reference")))
    case = dataset.cases[-1]
    truth = study.read_ground_truth(case).values
    study.labels.confirm({key: truth[key.slice_index] for key in study.list_slice_keys(case)[::10]})
    run = finish(train(study, Settings("agan", steps=2, unlabelled=0)))
    mask = np.roll(truth, 2, axis=1)
    mask[FALSE_COMPONENT_BOX] = 2
    generator_masks = {"G1": np.roll(truth, 3, axis=1), "G2": np.roll(truth, 2, axis=2)}
    for case_name in study.cases:
        run.write_prediction(case_name, Prediction(mask, generator_masks, "axial", 0.05))
    study.set(step="Review")


def measure_edits(driver: WindowDriver) -> None:
    """Time each tool on the largest structure, and its undo."""
    editor, center = driver.editor, np.array(driver.editor.point)
    angles = np.linspace(0, 2 * np.pi, 24)[:, None]
    circle = center + 40 * ([0, 1, 0] * np.cos(angles) + [0, 0, 1] * np.sin(angles))
    false_voxel = [(axis.start + axis.stop) // 2 for axis in FALSE_COMPONENT_BOX]
    undo_timings = []
    for name, key, voxels in (
        ("Delete a false piece", "r", [false_voxel]),
        ("Delete the largest structure", "r", [center]),
        ("Eraser stroke", "e", circle[:6]),
        ("Scissors", "x", circle),
        ("Smooth", "s", None),
    ):
        timings = []
        for _ in range(REPEAT_COUNT):
            action, revision = partial(driver.press_key, key), editor.state.revision
            if voxels is not None:
                action()
                driver.show_axial_slice(int(voxels[0][0]))
                action = partial(driver.drag_voxels, voxels)
            driver.wait_until(lambda: not driver.review.is_busy)
            timings.append(driver.measure(action, lambda: not editor.is_busy))
            assert editor.state.revision != revision, f"{name} changed nothing"
            save_stall = driver.wait_until(lambda: not driver.review.is_busy)[1]
            timings[-1] = timings[-1][0], max(timings[-1][1], save_stall)
            undo_timings.append(driver.measure(partial(driver.press_key, "z", CONTROL)))
        print_timings(name, timings)
    print_timings("Undo", undo_timings)


def measure_approvals(driver: WindowDriver, reading_seconds: float) -> None:
    session, timings = driver.review.session, []
    for _ in range(REPEAT_COUNT):
        previous_case = session.case
        timings.append(
            driver.measure(
                partial(driver.press_key, "k"),
                lambda case=previous_case: session.loaded and session.case is not case,
            )
        )
        stalls = [
            driver.measure(partial(run_event_loop, 0.01))[1]
            for _ in range(round(100 * reading_seconds))
        ]
        timings[-1] = timings[-1][0], max(timings[-1][1], *stalls)
    print_timings(f"Approve and show the next, after {reading_seconds:g} s", timings)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--slices", type=int, default=300)
    parser.add_argument("--structures", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=5, help="spent on each patient")
    options = parser.parse_args()
    if not options.directory.exists():
        arguments = options.directory, options.slices, options.structures
        process = multiprocessing.get_context("spawn").Process(target=write_study, args=arguments)
        process.start()
        process.join()
    with tempfile.TemporaryDirectory() as temporary_directory:
        os.environ["XDG_CONFIG_HOME"] = os.environ["COGAN_CACHE"] = temporary_directory
        study_directory = Path(temporary_directory, "study")
        shutil.copytree(options.directory / "study", study_directory)
        importlib.import_module("cogan.inference.batch")  # torch is in memory after a training run
        driver = WindowDriver()
        review = driver.review
        open_study = partial(driver.dock.data.open, [study_directory])
        driver.report("Open the study in Review", open_study, lambda: review.session.loaded)
        driver.wait_until(lambda: not review.is_busy)
        measure_approvals(driver, options.seconds)
        driver.report(
            "Score the remaining patients", lambda: None, lambda: not review.scorer.is_busy
        )
        measure_edits(driver)
        driver.report("Compare", partial(driver.press_key, "c"), lambda: not review.is_busy)
        print_peak_memory()
        driver.close()


if __name__ == "__main__":
    main()

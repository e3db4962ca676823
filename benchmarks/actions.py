"""The response time of each user action in a real window, and the longest stall in it.

    xvfb-run -s "-screen 0 1366x768x24" python benchmarks/actions.py small|ct|xray [--times 10]

The data is synthetic: 40 volumes of 64 x 64 x 20, 41 of 512 x 512 x 90, or 247 radiographs of
2048 x 2048. `--times` multiplies the number of cases.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from synthetic import write_radiographs, write_volumes
from window_driver import WindowDriver, print_peak_memory, print_timings, run_event_loop

from cogan.study.runs import list_runs
from cogan.study.study import Study
from cogan.training.settings import Settings
from napari_cogan.viewing.painter import TOOL_JOB

DATASET_WRITERS = {
    "small": lambda directory, times: write_volumes(directory, 40 * times, (64, 64, 20), (2, 2, 5)),
    "ct": lambda directory, times: write_volumes(
        directory, 41 * times, (512, 512, 90), (0.8, 0.8, 5)
    ),
    "xray": lambda directory, times: write_radiographs(directory, 247 * times),
}


def measure_data_step(driver: WindowDriver, data_directory: Path, study_directory: Path) -> None:
    panel, workspace = driver.dock.data, driver.workspace
    driver.report(
        "Open a folder: first image",
        lambda: panel.open([data_directory]),
        lambda: driver.viewer.layers,
    )
    driver.wait_until(panel.setup.isVisible)
    panel.setup.mask_use_buttons["sample"].click()
    panel.setup.directory_edit.setText(str(study_directory))
    driver.report(
        "Start a study from 100 slices of masks",
        panel.setup.start_button.click,
        lambda: workspace.case,
    )
    driver.dock.label.proposal_checkbox.setChecked(False)
    name = workspace.study.training_cases[-1].name
    driver.report(
        "Show an unopened case",
        partial(workspace.show_slice, name),
        lambda: workspace.case.name == name,
    )


def measure_label_step(driver: WindowDriver) -> None:
    panel, workspace = driver.dock.label, driver.workspace
    driver.report("Enter Label", partial(driver.select_step, 1))
    run_event_loop(2)
    driver.report("Next slice", lambda: workspace.canvas.set_slice_index(workspace.slice_index + 1))
    layer, (_, row_count, column_count) = panel.painter.layer, workspace.scan.shape
    voxel = workspace.slice_index, row_count // 2, column_count * 2 // 3
    driver.report(
        "Paint and save a stroke", lambda: (layer.paint(voxel, 1), panel.painter.save_drafts())
    )
    driver.report(
        "Grow", panel.tools.tool_buttons["grow"].click, lambda: not driver.jobs.get(TOOL_JOB)
    )


def measure_train_step(driver: WindowDriver, options: argparse.Namespace) -> None:
    label_panel, panel, workspace = driver.dock.label, driver.dock.train, driver.workspace
    run_event_loop(options.labelling_seconds)
    driver.measure(partial(driver.select_step, 2))
    driver.report(
        "Train: until the first step",
        lambda: panel.start(Settings(minutes=options.presses * options.pause / 30)),
        lambda: "left" in panel.progress_display.text_label.text(),
    )
    driver.measure(partial(driver.select_step, 1))
    label_panel.proposal_checkbox.setChecked(True)
    painter, timings = label_panel.painter, []
    driver.measure(label_panel.controller.open_next_slice, lambda: painter.has_unedited_proposal)
    for _ in range(options.presses):
        run_event_loop(options.pause)
        timings.append(
            driver.measure(
                partial(driver.press_key, "k"),
                lambda key=workspace.slice_key: (
                    workspace.slice_key != key and painter.has_unedited_proposal
                ),
            )
        )
    assert workspace.is_training
    print_timings("Confirm to next proposal, in training", timings)
    driver.measure(panel.stop, lambda: not workspace.is_training)


def measure_review_step(driver: WindowDriver) -> None:
    review = driver.review
    driver.report(
        "Enter Review, while all are being segmented",
        partial(driver.select_step, 3),
        lambda: review.session.loaded,
    )
    driver.report("Compare", review.compare_button.click, lambda: not review.is_busy)
    for button in review.comparison.view_buttons.values():
        if button.isVisible() and not button.isChecked():
            driver.report(f"View: {button.text()}", button.click, lambda: not review.is_busy)


def measure_prediction(study: Study, output_directory: Path) -> None:
    from cogan.inference.batch import segment_files
    from cogan.model.serialization import load_model
    from cogan.tasks import finish

    model_directory = list_runs(study)[-1].model_directory
    image_path = study.get_verified_source(study.training_cases[0]).path
    start_time = time.perf_counter()
    finish(segment_files(load_model(model_directory), [image_path], output_directory / "api"))
    print(f"Predict one case in Python: {time.perf_counter() - start_time:.2f} s")
    start_time = time.perf_counter()
    arguments = "predict", model_directory, image_path, "-o", output_directory
    subprocess.run(
        [sys.executable, "-m", "napari_cogan", *arguments], check=True, capture_output=True
    )
    print(f"Predict one case, the whole command: {time.perf_counter() - start_time:.2f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", choices=DATASET_WRITERS)
    parser.add_argument("--times", type=int, default=1)
    parser.add_argument("--labelling-seconds", type=float, default=30, help="before Train")
    parser.add_argument("--presses", type=int, default=20, help="of Confirm")
    parser.add_argument("--pause", type=float, default=1.5, help="seconds between presses")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        os.environ["XDG_CONFIG_HOME"] = temporary_directory
        data_directory = DATASET_WRITERS[options.data](
            Path(temporary_directory, "data"), options.times
        )
        study_directory, driver = Path(temporary_directory, "study"), WindowDriver()
        measure_data_step(driver, data_directory, study_directory)
        measure_label_step(driver)
        measure_train_step(driver, options)
        measure_review_step(driver)
        driver.close()
        measure_prediction(Study(study_directory), Path(temporary_directory, "masks"))
    print_peak_memory()


if __name__ == "__main__":
    main()

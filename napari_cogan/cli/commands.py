"""The handler of each command. Imports are local, so that a command loads only what it uses."""

import math
import os
import signal
import sys
import threading
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from cogan.errors import CoganError
from cogan.files import MODEL_FILES, check_writable, get_home_directory, write_file_atomically
from cogan.io.layouts import find_dataset
from cogan.io.names import check_output_paths
from cogan.io.preview import format_summary
from cogan.study.create import Setup, create_study
from cogan.study.extend import add_paths
from cogan.study.implicit import open_or_create_study, release_prepared_studies
from cogan.study.runs import list_runs
from cogan.study.split import TrainingSplit
from cogan.study.study import Study
from cogan.tasks import format_truncated_list
from cogan.training.settings import DEFAULT_ENCODERS, Settings, check_labels
from napari_cogan.cli.console import Console


def run_open(args: Namespace, console: Console) -> None:
    """Open napari with the dock, and `args.path` in it if given."""
    if args.path and not args.path.exists():
        raise CoganError(f"{args.path} is neither a command nor a path. See --help.")
    if not _has_display():
        raise CoganError("There is no display. Use train, predict or demo, which need none.")
    from napari_cogan.launch import launch_viewer

    launch_viewer(lambda dock: dock.data.open([args.path]) if args.path else None)


def run_demo(args: Namespace, console: Console) -> None:
    """Train on synthetic phantoms, in the window if there is a display."""
    from cogan import demo

    settings = replace(demo.DEMO_SETTINGS, minutes=args.minutes or demo.DEMO_SETTINGS.minutes)
    if _has_display() and not args.headless:
        from napari_cogan.launch import launch_viewer

        launch_viewer(lambda dock: dock.run_demo(args.output, settings))
        return

    from cogan.evaluation.figures import render_worst_slice
    from cogan.evaluation.metrics import DEFAULT_TOLERANCE
    from cogan.evaluation.report import summarize_rows
    from cogan.evaluation.review import Review
    from cogan.inference.batch import segment_study
    from cogan.training.loop import train

    study = console.run_task(demo.create_demo_study(args.output))
    run = console.run_task(train(study, settings))
    console.run_task(segment_study(study, run))
    review = Review(study, run)
    print("AGAN on synthetic phantoms, which are not patients:")
    console.print_table(summarize_rows(console.run_task(review.rows(DEFAULT_TOLERANCE))))
    case_review = review.load_case(study.cases[min(study.held_out_case_names)])
    title = f"Synthetic phantom {case_review.evaluation.name}, held out"
    with write_file_atomically(
        overlay_path := study.directory.parent / "overlay.png"
    ) as temporary_path:
        temporary_path.write_bytes(
            render_worst_slice(case_review.evaluation, 2.0, case_review.maps, title)
        )
    print(f"Overlay picture: {overlay_path}\nStudy: {study.directory}")


@release_prepared_studies()
def run_train(args: Namespace, console: Console) -> None:
    """Train or resume a run on `args.source`, and export its model to `args.output`."""
    settings = Settings(
        method=args.method,
        minutes=args.minutes,
        steps=args.steps,
        seed=args.seed,
        device=args.device,
        weights=args.weights,
        recipe=args.recipe,
        schedule=args.schedule,
        encoder=args.encoder,
        intersection=not args.no_intersection,
    )
    check_output_paths([args.output / name for name in MODEL_FILES], [], args.overwrite)
    check_writable(args.output)
    study = console.run_task(open_or_create_study(args.source))
    check_labels(TrainingSplit.from_study(study))
    if drafts := study.labels.list_drafts():
        names = format_truncated_list(
            f"{key.case_name} {key.plane} slice {key.slice_index}" for key in drafts
        )
        console.print_warning(f"Painted but not confirmed, and so not used: {names}.")
    from cogan.inference.training_report import report_training
    from cogan.model import distributed
    from cogan.training.loop import resume, train

    with distributed.join_process_group(), _convert_interrupt_to_event() as stop:
        if not args.resume:
            run = console.run_task(train(study, settings, stop=stop))
        elif runs := list_runs(study):
            run = console.run_task(resume(study, runs[-1], stop=stop))
        else:
            raise CoganError(f"{args.source} has no run to resume. Train a new one.")
        if distributed.get_rank():
            return
    run.export_model(args.output)
    elapsed = run.read_record().elapsed
    print(f"Trained for {elapsed.step_count} steps in {elapsed.seconds:.0f} s: {args.output}")
    if stop.is_set():
        console.print_error("Stopped early. The model is saved in its current state.")
        return
    report = console.run_task(report_training(study, run))
    if report.failure and args.steps == 1:  # a dry run, which only checks the data and the device
        console.print_warning(report.failure)
    elif report.failure:
        console.print_error(report.failure)
    else:
        print(report.format_text())


def run_predict(args: Namespace, console: Console) -> None:
    """Segment `args.inputs` with `args.model`, and write the masks to `args.output`."""
    from cogan.inference.batch import segment_files
    from cogan.model import distributed
    from cogan.model.serialization import load_model

    with distributed.join_process_group():
        model = load_model(args.model, args.device)
        task = segment_files(model, args.inputs, args.output, args.overwrite, args.format, args.csv)
        print(f"Wrote {len(console.run_task(task))} mask(s) to {args.output}")


def run_new(args: Namespace, console: Console) -> None:
    """Create the study `args.output` from `args.inputs`."""
    dataset = console.run_task(find_dataset(*args.inputs))
    print(format_summary(dataset))
    setup = Setup(args.structures, args.masks, goal=args.slices, seed=args.seed)
    study = console.run_task(create_study(args.output, dataset, setup))
    label_count = len(study.labels.read_labels())
    print(f"{len(study.cases)} scan(s), {label_count} confirmed slice(s): {study.directory}")


def run_add(args: Namespace, console: Console) -> None:
    """Add the scans in `args.inputs` to `args.study`."""
    study = Study(args.study)
    study.check_images()
    added_cases, mask_paths = console.run_task(add_paths(study, args.inputs))
    print(f"Added {len(added_cases)} scan(s). The study has {len(study.cases)}.")
    if mask_paths:
        console.print_warning(
            f"Not imported: {format_truncated_list(path.name for path in mask_paths)}. These are "
            "masks of patients whom the study already has. Give them to napari-cogan import-mask."
        )


def run_benchmark(args: Namespace, console: Console) -> None:
    """Print the estimated duration of a benchmark on `args.data`, then run it."""
    from cogan.benchmark.grid import Grid, format_trial
    from cogan.benchmark.results import MAIN_METRICS
    from cogan.benchmark.run import open_benchmark

    grid = Grid(
        protocol=args.protocol,
        methods=args.methods,
        recipes=args.recipes,
        encoders=args.encoders,
        unlabelled=args.unlabelled,
        seeds=args.seeds,
        labelled=args.labelled,
        structure=args.structure,
        minutes=args.minutes,
        schedule=args.schedule,
    )
    name = f"{args.data.resolve().name} {args.protocol}"
    output_directory = args.output or get_home_directory() / "benchmarks" / name
    benchmark = console.run_task(open_benchmark(args.data, output_directory, grid, args.device))
    estimates = console.run_task(benchmark.estimate())
    console.print_table(
        [
            {"training": format_trial(trial), "minutes": seconds / 60}
            for trial, seconds in estimates.items()
        ]
    )
    hours, minutes = divmod(math.ceil(sum(estimates.values()) / 60), 60)
    count_text = f"{len(estimates)} of {len(benchmark.trials)} trainings"
    print(f"{count_text} to do, in about {hours} h {minutes} min: {output_directory}", flush=True)
    if args.estimate:
        return
    with _convert_interrupt_to_event() as stop:
        page_path = console.run_task(benchmark.run(stop))
    keys = ("structure", "method", "recipe", "budget", "unlabelled", "output", *MAIN_METRICS)
    console.print_table([{key: row[key] for key in keys} for row in benchmark.summary_rows])
    print(f"Tables and plots: {page_path}")
    if stop.is_set():
        console.print_error("Stopped early. The same command resumes the benchmark.")


def run_weights(args: Namespace, console: Console) -> None:
    """Write the selected weights to `args.output`, or cache `args.install`."""
    from cogan.nets.imagenet import get_weights_spec, load_imagenet_weights, write_imagenet_weights
    from cogan.prompts.weights import PROMPT_WEIGHTS

    encoder = args.encoder or DEFAULT_ENCODERS[args.recipe]
    spec = PROMPT_WEIGHTS if args.prompts else get_weights_spec(encoder, args.recipe == "paper")
    if args.output:
        check_output_paths([args.output], [], args.overwrite)
    path = args.output or spec.cache_path
    write_imagenet_weights(console.run_task(load_imagenet_weights(spec, args.install)), path)
    print(f"Wrote {path}")


def _has_display() -> bool:
    return sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))


@contextmanager
def _convert_interrupt_to_event() -> Iterator[threading.Event]:
    """Yield an event that the first Ctrl+C sets. A second one raises `KeyboardInterrupt`."""
    stop, previous_handler = threading.Event(), signal.getsignal(signal.SIGINT)

    def request_stop(*_: object) -> None:
        stop.set()
        signal.signal(signal.SIGINT, previous_handler)

    signal.signal(signal.SIGINT, request_stop)
    try:
        yield stop
    finally:
        signal.signal(signal.SIGINT, previous_handler)

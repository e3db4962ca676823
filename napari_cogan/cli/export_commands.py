"""The commands that write masks, tables and reports. Slow imports are local."""

from argparse import Namespace

from cogan.errors import CoganError
from cogan.inference.missing import complete_current_masks
from cogan.io.names import check_output_paths
from cogan.study.export import (
    EXPORT_LAYOUTS,
    NNUNET_DIRECTORY_NAME,
    export_dataset,
    find_export_directory,
    select_cases,
)
from cogan.study.runs import Run, list_runs
from cogan.study.study import Study
from napari_cogan.cli.console import Console


def run_export(args: Namespace, console: Console) -> None:
    """Write the current masks of `args.study`, or the study as a data set, to `args.output`."""
    study, approved_only = Study(args.study), args.approved_only
    study.check_images()
    if args.format in EXPORT_LAYOUTS:
        if args.csv:
            raise CoganError(f"--csv measures masks, and --format {args.format} is a data set.")
        directory = console.run_task(export_dataset(study, args.output, args.format, approved_only))
        print(f"Wrote {directory}")
        if args.format == "nnunet" and not NNUNET_DIRECTORY_NAME.fullmatch(directory.name):
            name = find_export_directory(directory.parent, study.dataset.name, args.format).name
            print(f"nnU-Net finds it only under a name such as {name}.")
        return
    from cogan.evaluation.mask_export import export_masks

    run = _get_latest_run(study)
    console.run_task(complete_current_masks(study, run, select_cases(study, approved_only)))
    task = export_masks(
        study, run, args.output, args.overwrite, args.format, args.csv, approved_only=approved_only
    )
    print(f"Wrote {len(console.run_task(task))} mask(s) to {args.output}")


def run_table(args: Namespace, console: Console) -> None:
    """Write the results table of `args.study` to `args.output`."""
    from cogan.evaluation.results_table import export_results_table

    study = Study(args.study)
    study.check_images()
    run = _get_latest_run(study)
    console.run_task(complete_current_masks(study, run, select_cases(study, args.approved_only)))
    task = export_results_table(
        study,
        run,
        args.output,
        approved_only=args.approved_only,
        use_pseudonyms=args.pseudonyms,
        overwrite=args.overwrite,
    )
    print(f"Wrote {len(console.run_task(task))} row(s) to {args.output}")
    _print_key_path(study, args)


def run_agreement(args: Namespace, console: Console) -> None:
    """Print the agreement of two readers of `args.study`, and write it to `args.output`."""
    from cogan.evaluation.agreement import compute_agreement, select_compared_cases
    from cogan.evaluation.agreement_report import write_agreement

    study = Study(args.study)
    run, first, approved_only = _get_latest_run(study), args.against, args.approved_only
    second = args.reader or _get_only_reader(study, first)
    if not first:
        cases = select_compared_cases(study, second, first, approved_only)
        console.run_task(complete_current_masks(study, run, cases))
    task = compute_agreement(study, run, second, first, approved_only=approved_only)
    agreement = console.run_task(task)
    write_agreement(
        study, agreement, args.output, use_pseudonyms=args.pseudonyms, overwrite=args.overwrite
    )
    keys = (
        "structure",
        "cases",
        "unapproved_model_output",
        "dice",
        "asd",
        "icc",
        "bias",
        "size_unit",
    )
    console.print_table([{key: row[key] for key in keys} for row in agreement.summarize()])
    print(f"Wrote {args.output}")
    _print_key_path(study, args)


def run_evaluate(args: Namespace, console: Console) -> None:
    """Score the masks in `args.predicted` against those in `args.truth`."""
    from cogan.evaluation.directories import pair_directories
    from cogan.evaluation.pseudonyms import assign_pseudonyms, pseudonymize_rows
    from cogan.evaluation.report import summarize_rows, write_csv, write_html

    evaluation = console.run_task(pair_directories(args.predicted, args.truth, args.images))
    for path in filter(None, (args.csv, args.html)):
        if args.pseudonyms and path.resolve() == args.pseudonyms.resolve():
            raise CoganError(f"--pseudonyms needs a file of its own, got {path} twice.")
        # An earlier report is replaced even without --overwrite.
        is_report = path.suffix.lower() in (".csv", ".html", ".htm")
        check_output_paths([path], evaluation.list_files(), args.overwrite or is_report)
    rows = console.run_task(evaluation.rows(args.tolerance))
    console.print_table(summarize_rows(rows))
    pseudonyms = args.pseudonyms and assign_pseudonyms((r["case"] for r in rows), args.pseudonyms)
    if args.csv:
        write_csv(pseudonymize_rows(rows, pseudonyms) if pseudonyms else rows, args.csv)
    if args.html:
        title = f"{args.predicted.name} against {args.truth.name}"
        console.run_task(write_html(rows, evaluation.evaluate_case, title, args.html, pseudonyms))


def _get_latest_run(study: Study) -> Run | None:
    return next(reversed(list_runs(study)), None)


def _get_only_reader(study: Study, first_reader: str) -> str:
    readers = [reader for reader in study.masks.list_second_readers() if reader != first_reader]
    if not readers:
        raise CoganError("The study has no second reader to compare. Add one with import-mask.")
    if len(readers) > 1:
        raise CoganError(f"Give --reader with one of: {', '.join(readers)}.")
    return readers[0]


def _print_key_path(study: Study, args: Namespace) -> None:
    from cogan.evaluation.pseudonyms import get_key_path

    if args.pseudonyms and get_key_path(study).exists():
        print(f"The pseudonyms' key is {get_key_path(study)}")

"""The command registry, and the conversion of an error into a message and an exit status."""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Sequence
from importlib import metadata
from typing import NamedTuple

from cogan.errors import log_and_format_error
from napari_cogan.cli import arguments, commands, export_commands, review_commands
from napari_cogan.cli.console import Console
from napari_cogan.log import configure_logging

DEFAULT_COMMAND = "open"
INTERRUPTED_EXIT_STATUS = 130


class Command(NamedTuple):
    """A subcommand: its help text, the function that declares its arguments, and its handler."""

    summary: str
    add_arguments: Callable[[ArgumentParser], None]
    run: Callable[[Namespace, Console], None]


COMMANDS = {
    "open": Command(
        "open napari with the dock (the default)", arguments.add_open_arguments, commands.run_open
    ),
    "demo": Command(
        "run the whole job on synthetic phantoms", arguments.add_demo_arguments, commands.run_demo
    ),
    "new": Command("start a study", arguments.add_new_arguments, commands.run_new),
    "add": Command("add scans to a study", arguments.add_add_arguments, commands.run_add),
    "train": Command(
        "train a model on a study, or on images with masks",
        arguments.add_train_arguments,
        commands.run_train,
    ),
    "predict": Command(
        "write one mask for each image, under the image's name",
        arguments.add_predict_arguments,
        commands.run_predict,
    ),
    "evaluate": Command(
        "score masks against ground truth masks of the same names",
        arguments.add_evaluate_arguments,
        export_commands.run_evaluate,
    ),
    "status": Command(
        "list the patients' statuses, or approve, exclude or reopen some",
        review_commands.add_status_arguments,
        review_commands.run_status,
    ),
    "import-mask": Command(
        "import masks onto patients who are already in a study",
        review_commands.add_import_mask_arguments,
        review_commands.run_import_mask,
    ),
    "export": Command(
        "write a study's masks, or the study as a data set",
        arguments.add_export_arguments,
        export_commands.run_export,
    ),
    "table": Command(
        "write each patient's status and measurements",
        arguments.add_table_arguments,
        export_commands.run_table,
    ),
    "agreement": Command(
        "compare a study's masks with a second reader's",
        arguments.add_agreement_arguments,
        export_commands.run_agreement,
    ),
    "benchmark": Command(
        "compare methods on a fully labelled data set",
        arguments.add_benchmark_arguments,
        commands.run_benchmark,
    ),
    "weights": Command(
        "save pretrained weights for a computer with no network",
        arguments.add_weights_arguments,
        commands.run_weights,
    ),
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command in `argv`, by default the process's arguments, and return the exit status."""
    argv = list(sys.argv[1:] if argv is None else argv)
    if not argv or argv[0] not in (*COMMANDS, "-h", "--help", "--version"):
        argv.insert(0, DEFAULT_COMMAND)
    args = build_parser().parse_args(argv)
    configure_logging()
    console = Console()
    try:
        COMMANDS[args.command].run(args, console)
        print(end="", flush=True)  # if stdout is a file on a full disk, fail here
    except KeyboardInterrupt:
        console.print_error("Interrupted.")
        return INTERRUPTED_EXIT_STATUS
    except Exception as error:
        console.print_error(log_and_format_error(error))
    return 1 if console.errors else 0


def build_parser() -> ArgumentParser:
    """Return the parser for all `COMMANDS`."""
    parser = ArgumentParser(
        "napari-cogan",
        usage="napari-cogan [STUDY_OR_DATA]\n       napari-cogan COMMAND ...",
        description="Label a few slices, train, and segment every patient. Research use only.",
    )
    parser.add_argument("--version", action="version", version=metadata.version("napari-cogan"))
    subparsers = parser.add_subparsers(
        prog="napari-cogan", dest="command", metavar="COMMAND", required=True
    )
    for name, command in COMMANDS.items():
        command.add_arguments(
            subparsers.add_parser(name, help=command.summary, description=command.summary)
        )
    return parser

"""The arguments of each command. `add_NAME_arguments` declares those of the command NAME."""

import math
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable
from pathlib import Path
from typing import get_args

from cogan.benchmark.protocols import NO_INTERSECTION, PROTOCOLS
from cogan.io.writing import MASK_FORMATS
from cogan.methods.catalog import METHODS
from cogan.nets.config import PRETRAINED_ENCODER_TITLES
from cogan.study.create import MaskUse, Setup
from cogan.study.export import EXPORT_LAYOUTS
from cogan.training.settings import DEFAULT_MINUTES, RECIPE_NAMES, Settings


def add_open_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("path", nargs="?", type=Path, metavar="STUDY_OR_DATA")


def add_demo_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--headless", action="store_true", help="open no window, and write overlay.png")
    add("-o", "--output", type=Path, metavar="DIR", help="a new working directory")
    add("--minutes", type=_parse_positive_float, metavar="M", help="training time (default: 0.5)")


def add_new_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("inputs", type=Path, nargs="+", metavar="FILE_OR_FOLDER")
    add("-o", "--output", type=Path, required=True, metavar="STUDY")
    add("--structures", nargs="+", default=(), metavar="NAME", help="default: those of the masks")
    mask_uses = get_args(MaskUse.__value__)
    add("--masks", choices=mask_uses, default=Setup.mask_use, help="how the masks are used")
    add(
        "--slices",
        type=_parse_positive_int,
        default=Setup.goal,
        metavar="N",
        help="number of slices to label or to sample (default: 100)",
    )
    add("--seed", type=int, default=0, metavar="S", help="random seed of the sample")


def add_add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("study", type=Path, metavar="STUDY")
    parser.add_argument("inputs", type=Path, nargs="+", metavar="FILE_OR_FOLDER")


def add_train_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("source", type=Path, metavar="STUDY_OR_DATA")
    _add_output_arguments(parser, "MODEL")
    add("--method", choices=METHODS, default=Settings.method)
    _add_network_arguments(parser)
    add("--no-intersection", action="store_true", help="give the discriminator each map separately")
    add_budget = parser.add_mutually_exclusive_group().add_argument
    add_budget(
        "--minutes",
        type=_parse_positive_float,
        metavar="M",
        help="training time (default: 5, or the paper's epochs)",
    )
    _add_schedule_argument(add_budget)
    add_budget("--steps", type=int, metavar="N", help="step count; reproducible with a seed")
    add_budget("--resume", action="store_true", help="finish the last run")
    add("--seed", type=int, default=0, metavar="S")
    add("--weights", metavar="FILE", help="local ImageNet weights, in place of the download")
    _add_device_argument(parser)


def add_predict_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=Path, metavar="MODEL")
    add("inputs", type=Path, nargs="+", metavar="FILE_OR_FOLDER")
    _add_output_arguments(parser, "DIR")
    add("--format", choices=MASK_FORMATS, default="same", help="default: the image's format")
    add("--csv", type=Path, metavar="FILE", help="write each mask's size, expected Dice and flags")
    _add_device_argument(parser)


def add_evaluate_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("predicted", type=Path, metavar="PREDICTED")
    add("truth", type=Path, metavar="TRUTH", help="ground truth masks, or a whole data set")
    add("--csv", type=Path, metavar="FILE", help="write a row for each case and structure")
    add("--html", type=Path, metavar="FILE", help="write a report with overlays")
    add("--images", type=Path, metavar="DIR", help="the images under the overlays")
    add(
        "--tolerance",
        type=_parse_positive_float,
        default=1.0,
        metavar="MM",
        help="tolerance of surface Dice (default: 1)",
    )
    add("--overwrite", action="store_true", help="also replace a file that is not .csv or .html")
    add(
        "--pseudonyms",
        type=Path,
        metavar="KEY",
        help="use pseudonyms, and keep their key in this CSV file",
    )


def add_export_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("study", type=Path, metavar="STUDY")
    _add_output_arguments(parser, "DIR")
    formats = [*MASK_FORMATS, *EXPORT_LAYOUTS]
    add("--format", choices=formats, default="same", help="default: masks in each image's format")
    add("--csv", type=Path, metavar="FILE", help="write the sizes of the exported masks")
    _add_approved_only_argument(parser)


def add_table_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("study", type=Path, metavar="STUDY")
    _add_output_arguments(parser, "FILE")
    _add_approved_only_argument(parser)
    parser.add_argument(
        "--pseudonyms", action="store_true", help="name no patient; the key stays in the study"
    )


def add_agreement_arguments(parser: ArgumentParser) -> None:
    add_table_arguments(parser)
    add = parser.add_argument
    add("--reader", metavar="NAME", help="the second reader (default: the only one)")
    add(
        "--against",
        default="",
        metavar="NAME",
        help="another second reader (default: the current masks)",
    )


def add_benchmark_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("data", type=Path, metavar="DATA")
    add("-o", "--output", type=Path, metavar="DIR", help="a new directory, or one to resume")
    add("--protocol", choices=PROTOCOLS, default="whole", help="the split and the default grid")
    for flag, choices in (
        ("--methods", [*METHODS, NO_INTERSECTION]),
        ("--recipes", RECIPE_NAMES),
        ("--encoders", PRETRAINED_ENCODER_TITLES),
    ):
        add(flag, nargs="+", choices=choices, default=(), metavar="NAME", help=", ".join(choices))
    add("--unlabelled", type=int, nargs="+", default=(), metavar="N", help="slice counts")
    add("--seeds", type=int, nargs="+", default=(0,), metavar="S")
    add("--labelled", type=_parse_positive_int, metavar="N", help="slice count")
    add("--structure", default="", metavar="NAME", help="the structure to segment")
    add(
        "--minutes",
        type=_parse_positive_float,
        default=DEFAULT_MINUTES,
        metavar="M",
        help="time for each training in the fast recipe",
    )
    _add_schedule_argument(add)
    add("--estimate", action="store_true", help="only print the estimated duration")
    _add_device_argument(parser)


def add_weights_arguments(parser: ArgumentParser) -> None:
    add_target = parser.add_mutually_exclusive_group(required=True).add_argument
    add_target("-o", "--output", type=Path, metavar="FILE")
    add_target("--install", type=Path, metavar="FILE", help="cache a file that -o wrote")
    parser.add_argument("--overwrite", action="store_true", help="replace earlier results")
    parser.add_argument("--prompts", action="store_true", help="the prompt tool's model")
    _add_network_arguments(parser)


def _add_output_arguments(parser: ArgumentParser, metavar: str) -> None:
    parser.add_argument("-o", "--output", type=Path, required=True, metavar=metavar)
    parser.add_argument("--overwrite", action="store_true", help="replace earlier results")


def _add_approved_only_argument(parser: ArgumentParser) -> None:
    parser.add_argument("--approved-only", action="store_true", help="only approved patients")


def _add_device_argument(parser: ArgumentParser) -> None:
    parser.add_argument("--device", default="auto", metavar="D", help="auto, cpu, cuda or mps")


def _add_network_arguments(parser: ArgumentParser) -> None:
    add, encoders = parser.add_argument, PRETRAINED_ENCODER_TITLES
    add("--recipe", choices=RECIPE_NAMES, default=Settings.recipe)
    add("--encoder", choices=encoders, default=Settings.encoder, help="the encoder of G2")


def _add_schedule_argument(add_argument: Callable[..., object]) -> None:
    add_argument(
        "--schedule",
        type=_parse_positive_float,
        default=Settings.schedule,
        metavar="F",
        help="multiplies the paper recipe's epochs",
    )


def _parse_positive_float(text: str) -> float:
    if not 0 < (value := float(text)) < math.inf:
        raise ArgumentTypeError(f"must be finite and greater than 0, got {text}")
    return value


def _parse_positive_int(text: str) -> int:
    if (value := int(text)) < 1:
        raise ArgumentTypeError(f"must be at least 1, got {text}")
    return value

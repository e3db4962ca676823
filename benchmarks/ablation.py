"""The Dice of a method with one part removed, at equal training time.

    python benchmarks/ablation.py SPLIT VARIANT... [--method M] [--minutes M] [--seed S]

SPLIT is laid out as for accuracy.py.
"""

import argparse
import json
import tempfile
from dataclasses import replace
from pathlib import Path

from cogan.evaluation.directories import pair_directories
from cogan.evaluation.metrics import compute_nanmean
from cogan.inference.batch import segment_files
from cogan.model.device import select_device
from cogan.model.serialization import load_model
from cogan.study.implicit import open_or_create_study
from cogan.tasks import finish
from cogan.training.builders import build_recipe
from cogan.training.loop import train
from cogan.training.settings import Settings

VARIANTS = {
    "full": lambda recipe: recipe,
    "no-unlabelled": lambda recipe: replace(recipe, pseudo_label_fraction=0.0),
    "no-discriminator": lambda recipe: replace(recipe, adversarial_weight=0.0),
    "no-g2": lambda recipe: replace(
        recipe, generators={"G1": recipe.generators["G1"]}, similarity_weight=0.0
    ),
}


def score_variant(variant: str, options: argparse.Namespace) -> dict[str, object]:
    settings = Settings(options.method, options.minutes, seed=options.seed)
    split, recipe = options.split, VARIANTS[variant](build_recipe(settings, select_device()))
    run = finish(train(finish(open_or_create_study(split / "train")), settings, recipe=recipe))
    with tempfile.TemporaryDirectory() as mask_directory:
        finish(
            segment_files(
                load_model(run.model_directory), [split / "heldout"], Path(mask_directory)
            )
        )
        rows = finish(
            finish(pair_directories(Path(mask_directory), split / "truth", None)).rows(1.0)
        )
    return {
        "split": split.name,
        "method": options.method,
        "variant": variant,
        "steps": run.read_record().elapsed.step_count,
        "dice": round(compute_nanmean([row["dice"] for row in rows]), 4),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("split", type=Path)
    parser.add_argument("variants", nargs="+", choices=VARIANTS)
    parser.add_argument("--method", choices=["diff-cogan", "agan"], default=Settings.method)
    parser.add_argument("--minutes", type=float)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    for variant in options.variants:
        print(json.dumps(score_variant(variant, options)), flush=True)


if __name__ == "__main__":
    main()

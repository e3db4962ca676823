"""How much drawing the proposals save a simulated reader, who labels from the ground truth.

    python benchmarks/simulated_reader.py DATA --held-out 50 [--structures NAME ...] [--seed S]

The reader labels the slices that the product's queue suggests. The ground truth is used for the
reader's prompts, for the labels and for scoring, and never selects a slice or a proposal.
"""

import argparse
import json
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
from simulated_prompts import correct_structure, count_boundary_pixels

from cogan.assist.queue import SliceQueue, has_enough_labels
from cogan.evaluation.metrics import compute_dice, compute_nanmean
from cogan.inference.segmentation import segment_scan
from cogan.io.case import Dataset
from cogan.io.layouts import find_dataset
from cogan.model.serialization import load_model
from cogan.prompts.inputs import SliceImage
from cogan.prompts.segmenter import PromptSegmenter
from cogan.study.annotations import SliceKey
from cogan.study.create import Setup, create_study
from cogan.study.scan_cache import ScanCache
from cogan.study.study import Study
from cogan.tasks import finish
from cogan.training.loop import train
from cogan.training.schedule import TrainingSchedule
from cogan.training.settings import Settings

RANDOM_SLICE_COUNT, SUGGESTED_SLICE_COUNT = 100, 60


def create_empty_study(directory: Path, dataset: Dataset, options: argparse.Namespace) -> Study:
    study = finish(create_study(directory, dataset, Setup(options.structures, "reference")))
    names = np.random.default_rng(options.seed).permutation(sorted(study.cases))
    study.set_held_out_case_names(names[: options.held_out].tolist())
    return study


def read_true_slice(study: Study, key: SliceKey) -> np.ndarray:
    case = study.cases[key.case_name]
    return study.dataset.read_mask(case, study.structures, key.plane)[key.slice_index]


def label_suggested_slices(
    study: Study, options: argparse.Namespace
) -> tuple[list[SliceKey], list[Counter]]:
    """Return the labelled slices, and `prompt_slice`'s counts for each."""
    scans, rng = ScanCache(study), np.random.default_rng(options.seed)
    segmenter = PromptSegmenter() if options.prompts else None
    queue, keys, counts = SliceQueue(study, scans, options.seed, segmenter), [], []
    finish(queue.prefetch_slices())
    while len(keys) < options.slices and (suggestion := queue.pop_slice()):
        key, proposal = suggestion
        finish(queue.prefetch_slices())
        if has_enough_labels(study):  # the proposal model trains while the reader draws
            assistant = queue.load_assistant()
            finish(assistant.reload_labels())
            assistant.run_schedule(TrainingSchedule(options.steps, counts_steps=True))
            queue.refresh_proposals()
        truth, scan = read_true_slice(study, key), scans.read_scan(study.cases[key.case_name])
        pixels = scan.pixels[options.channel, key.slice_index]
        image = SliceImage(pixels, scan.get_display_range(options.channel))
        proposal = np.zeros_like(truth) if proposal is None else proposal
        counts.append(prompt_slice(segmenter, image, proposal, truth, options.prompts, rng))
        print(f"slice {len(counts)}: {dict(counts[-1])}", file=sys.stderr)
        study.labels.confirm({key: truth}, "simulated")
        keys.append(key)
    return keys, counts


def prompt_slice(
    segmenter: PromptSegmenter | None,
    image: SliceImage,
    proposal: np.ndarray,
    truth: np.ndarray,
    max_prompt_count: int,
    rng: np.random.Generator,
) -> Counter:
    """Correct each structure of `proposal`. Count the actions and the boundary pixels."""
    counts, mask = Counter(), proposal * np.isin(proposal, truth)
    counts["cleared"] = len(np.setdiff1d(proposal, [0, *np.unique(truth)]))  # a key press each
    for index in np.setdiff1d(truth, 0) if segmenter else ():
        mask, prompt_count, undo_count = correct_structure(
            segmenter, image, mask, truth, index, max_prompt_count, rng
        )
        counts.update(structures=1, prompts=prompt_count, undos=undo_count)
    for index in np.setdiff1d([proposal, truth], 0):
        true, missed, false = count_boundary_pixels(proposal == index, truth == index).tolist()
        _, left, left_false = count_boundary_pixels(mask == index, truth == index).tolist()
        counts.update(true=true, missed=missed, false=false, left=left, left_false=left_false)
    return counts


def train_and_score(study: Study, keys: list[SliceKey], options: argparse.Namespace) -> float:
    """Return the held-out Dice after training on the ground truth of `keys`."""
    study.labels.confirm({key: read_true_slice(study, key) for key in keys}, "simulated")
    run = finish(train(study, Settings(minutes=options.minutes, seed=options.seed)))
    model, dices = load_model(run.model_directory), []
    class_indices = range(1, len(study.structures) + 1)
    for case in (study.cases[name] for name in sorted(study.held_out_case_names)):
        mask = segment_scan(model, study.read_scan(case)).mask
        truth = study.dataset.read_mask(case, study.structures, study.get_plane(case))
        dices += [compute_dice(mask == index, truth == index) for index in class_indices]
    return round(compute_nanmean(dices), 4)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--structures", nargs="*", default=[])
    parser.add_argument("--held-out", type=int, required=True, help="patients")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--slices", type=int, default=RANDOM_SLICE_COUNT)
    parser.add_argument("--steps", type=int, default=10, help="of the proposal model, a slice")
    parser.add_argument("--prompts", type=int, default=2, help="at most, a structure; 0 for none")
    parser.add_argument("--channel", type=int, default=0, help="that the reader looks at")
    parser.add_argument("--minutes", type=float, default=1, help="of each training; 0 for none")
    options = parser.parse_args()
    dataset = finish(find_dataset(options.data))
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        study = create_empty_study(directory / "labelling", dataset, options)
        keys, counts = label_suggested_slices(study, options)
        total = sum(counts, Counter())
        fifths = [sum(part, Counter()) for part in np.array_split(np.array(counts), 5)]
        result = {
            "data": options.data.name,
            "seed": options.seed,
            **{
                f"{name}_boundary": round(total[name] / total["true"], 3)
                for name in ("missed", "false", "left", "left_false")
            },
            "missed_boundary_by_fifth": [round(p["missed"] / max(p["true"], 1), 2) for p in fifths],
            **{name: total[name] for name in ("structures", "prompts", "undos", "cleared")},
            "empty_slices": sum(not count["true"] for count in counts),
            "patients": len({key.case_name for key in keys}),
        }
        if options.minutes:
            suggested_study, random_study = (
                create_empty_study(directory / name, dataset, options) for name in ("a", "b")
            )
            cases = random_study.training_cases
            all_keys = [key for case in cases for key in random_study.list_slice_keys(case)]
            indices = np.random.default_rng(options.seed).permutation(len(all_keys))
            random_keys = [all_keys[index] for index in indices[:RANDOM_SLICE_COUNT]]
            suggested_keys = keys[:SUGGESTED_SLICE_COUNT]
            result["dice_60_suggested"] = train_and_score(suggested_study, suggested_keys, options)
            result["dice_100_random"] = train_and_score(random_study, random_keys, options)
    print(json.dumps(result))


if __name__ == "__main__":
    main()

"""What a simulated reader reaches from an empty mask, in a few actions with the prompt tool.

    python benchmarks/prompt_actions.py slices DATA [--actions 10] [--seeds 0 1 2]
    python benchmarks/prompt_actions.py volume DATA --case NAME --structures NAME [--actions 8]

An action is a box, a click, a change of structure, or the key that carries. Scrolling is none.
"""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np
from simulated_prompts import draw_box, draw_click

from cogan.evaluation.metrics import compute_dice
from cogan.io.layouts import find_dataset
from cogan.io.scan import Scan
from cogan.prompts.inputs import SliceImage
from cogan.prompts.propagation import propagate_structure
from cogan.prompts.segmenter import PromptSegmenter
from cogan.study.create import Setup, create_study
from cogan.tasks import finish

ACCEPTED_SLICE_DICE, ACCEPTED_VOLUME_DICE = 0.92, 0.85
MAX_PROMPT_COUNT = 3  # on one structure and slice


def prompt_structure(
    segmenter: PromptSegmenter,
    image: SliceImage,
    mask: np.ndarray,
    truth: np.ndarray,
    class_index: int,
    max_action_count: int,
    rng: np.random.Generator,
) -> int:
    """Draw a box in `mask`, then click until it is acceptable. Return the number of actions."""
    true_region = truth == class_index
    prompts = [draw_box(true_region, rng)]
    while True:
        mask[...] = segmenter.apply_prompts(image, mask, class_index, prompts)
        dice = compute_dice(mask == class_index, true_region)
        if len(prompts) >= max_action_count or dice >= ACCEPTED_SLICE_DICE:
            return len(prompts)
        prompts.append(draw_click(mask == class_index, true_region, rng))


def label_slice(
    segmenter: PromptSegmenter,
    image: SliceImage,
    truth: np.ndarray,
    max_action_count: int,
    rng: np.random.Generator,
) -> tuple[float, int]:
    """Return the mean Dice and the number of actions, after prompting each structure in turn."""
    mask, class_indices, action_count = np.zeros_like(truth), np.setdiff1d(truth, 0), -1
    for index, class_index in enumerate(class_indices):
        action_count += 1  # selects the structure; the first is selected already
        reserved_count = 2 * (len(class_indices) - 1 - index)
        available_count = min(max_action_count - action_count - reserved_count, MAX_PROMPT_COUNT)
        action_count += prompt_structure(
            segmenter, image, mask, truth, class_index, available_count, rng
        )
    return float(
        np.mean([compute_dice(mask == i, truth == i) for i in class_indices])
    ), action_count


def label_volume(
    segmenter: PromptSegmenter,
    scan: Scan,
    truth: np.ndarray,
    max_action_count: int,
    rng: np.random.Generator,
) -> tuple[float, int]:
    """Return the Dice and the number of actions, after carrying between prompted slices.

    The reader boxes the structure's first and last slices, prompts its largest, and carries
    between them. While actions are left, the worst slice is corrected and carried too.
    """
    label_map, display_range = np.zeros_like(truth), scan.get_display_range()
    first, last = np.flatnonzero(truth.any((1, 2)))[[0, -1]].tolist()
    source_indices = set()

    def prompt_slice(index: int, max_prompt_count: int) -> int:
        source_indices.add(index)
        image = SliceImage(scan.pixels[0, index], display_range)
        return prompt_structure(
            segmenter, image, label_map[index], truth[index], 1, max_prompt_count, rng
        )

    action_count, dice = prompt_slice(first, 1) + prompt_slice(last, 1), 0.0
    while action_count + 2 <= max_action_count and dice < ACCEPTED_VOLUME_DICE:
        index = int((label_map != truth).sum((1, 2)).argmax())
        action_count += prompt_slice(index, min(max_action_count - action_count - 1, 2)) + 1
        task = propagate_structure(
            segmenter,
            scan.pixels[0],
            display_range,
            label_map,
            1,
            source_indices,
            slice_range=range(first, last),
        )
        finish(task).write_into(label_map)
        dice = compute_dice(label_map == 1, truth == 1)
    return dice, action_count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mode", choices=("slices", "volume"))
    parser.add_argument("data", type=Path)
    parser.add_argument("--structures", nargs="*", default=[])
    parser.add_argument("--case", help="for a volume")
    parser.add_argument("--patients", type=int, default=6, help="with one random slice each")
    parser.add_argument("--actions", type=int, default=10)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    options = parser.parse_args()
    dataset, segmenter = finish(find_dataset(options.data)), PromptSegmenter()
    with tempfile.TemporaryDirectory() as directory:
        study = finish(
            create_study(Path(directory), dataset, Setup(options.structures, "reference"))
        )
        for seed in options.seeds:
            rng, results = np.random.default_rng(seed), []
            names = [options.case] if options.case else rng.permutation(sorted(study.cases))
            for case in (study.cases[name] for name in names[: options.patients]):
                scan = study.read_scan(case)
                truth = study.dataset.read_mask(case, study.structures, scan.plane)
                if options.mode == "volume":
                    results.append(label_volume(segmenter, scan, truth, options.actions, rng))
                    continue
                counts = np.array([len(np.unique(mask)) for mask in truth])
                index = rng.choice(np.flatnonzero(counts == counts.max()))
                image = SliceImage(scan.pixels[0, index], scan.get_display_range())
                results.append(label_slice(segmenter, image, truth[index], options.actions, rng))
            dices, action_counts = np.round(results, 3).T.tolist()
            result = {"seed": seed, "mean_dice": round(np.mean(dices), 3), "dices": dices}
            print(json.dumps({**result, "actions": action_counts}), flush=True)


if __name__ == "__main__":
    main()

"""Refining proposals with the prompt model, for the structures on which that measures better."""

import threading
from collections import deque

import numpy as np
from cachetools import LRUCache

from cogan.editing.regions import set_class_region
from cogan.evaluation.metrics import compute_dice
from cogan.io.scan import Scan
from cogan.io.structures import IGNORE
from cogan.prompts.crops import select_crop
from cogan.prompts.inputs import SliceImage, find_interior_point
from cogan.prompts.segmenter import PromptSegmenter
from cogan.study.annotations import SliceKey
from cogan.study.labels import Label
from cogan.study.study import Study

MIN_SCORE_COUNT, MAX_SCORE_COUNT = 3, 15  # the latest ones, since the study's model improves
MAX_SLICE_COUNT = 8  # whose proposals and embeddings are kept


def refine_proposal(
    segmenter: PromptSegmenter, image: SliceImage, proposal: np.ndarray
) -> np.ndarray:
    """Return the prompt model's mask, prompted with each structure of `proposal`."""
    refined, crop = proposal, select_crop(proposal > 0)  # one encoding serves all structures
    for class_index in np.setdiff1d(proposal, 0):
        region = proposal == class_index
        logits = segmenter.predict_logits(image, crop, [find_interior_point(region)], region)
        refined = set_class_region(refined, class_index, logits[0] > 0)
    return refined


class ProposalRefiner:
    """Scores plain and refined proposals against the labels of `study` that are confirmed later.

    Until `segmenter` has loaded its model, proposals stay plain.
    """

    def __init__(self, study: Study, segmenter: PromptSegmenter | None) -> None:
        self._study, self._segmenter, self._lock = study, segmenter, threading.Lock()
        self._unscored: LRUCache[SliceKey, tuple[np.ndarray, np.ndarray]] = LRUCache(
            MAX_SLICE_COUNT
        )
        # A prompt pauses the thread that refines, so it must never wait for that one's embedding.
        self._private_segmenter: PromptSegmenter | None = None
        self._dice_gains: dict[int, deque[float]] = {}
        self.refined_classes: frozenset[int] = frozenset()  # those on which refinement is better

    def improve_proposal(self, key: SliceKey, scan: Scan, proposal: np.ndarray) -> np.ndarray:
        """Return the `proposal` of the slice `key` of `scan`, with `refined_classes` refined."""
        if not (self._segmenter and (model := self._segmenter.loaded_model) and proposal.any()):
            return proposal
        self._private_segmenter = self._private_segmenter or PromptSegmenter(model, MAX_SLICE_COUNT)
        image = SliceImage(scan.pixels[0, key.slice_index], scan.get_display_range())
        refined = refine_proposal(self._private_segmenter, image, proposal)
        if key not in self._study.read_plane_labels():  # the model has trained on a labelled one
            with self._lock:
                self._unscored[key] = proposal, refined
        for class_index in sorted(self.refined_classes):
            proposal = set_class_region(proposal, class_index, refined == class_index)
        return proposal

    def score_proposals(self) -> None:
        """Update `refined_classes` from the slices that were confirmed since their proposals."""
        labels = self._study.read_plane_labels()
        with self._lock:
            for key in [key for key in self._unscored if key in labels]:
                plain, refined = self._unscored.pop(key)
                self._add_scores(plain, refined, labels[key])
            self.refined_classes = frozenset(
                index
                for index, gains in self._dice_gains.items()
                if len(gains) >= MIN_SCORE_COUNT and np.mean(gains) > 0
            )

    def _add_scores(self, plain: np.ndarray, refined: np.ndarray, label: Label) -> None:
        truth = self._study.labels.read_mask(label)
        for index in set(np.intersect1d(plain, truth).tolist()) - {0, *label.unknown_classes}:
            plain_dice, refined_dice = (
                compute_dice((mask == index) & (truth != IGNORE), truth == index)
                for mask in (plain, refined)
            )
            gains = self._dice_gains.setdefault(index, deque(maxlen=MAX_SCORE_COUNT))
            gains.append(refined_dice - plain_dice)

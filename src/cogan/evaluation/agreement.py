"""The agreement between two readers' masks over a study."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cogan.errors import CoganError
from cogan.evaluation.boxes import IndexedMask, merge_boxes
from cogan.evaluation.case_evaluation import Row
from cogan.evaluation.measures import convert_to_size, get_size_unit
from cogan.evaluation.metrics import Comparison, Scores, compute_nanmean
from cogan.evaluation.statistics import compute_bland_altman, compute_icc
from cogan.io.case import Case
from cogan.study.case_states import CaseState, Status
from cogan.study.export import read_exported_mask, select_cases, select_masked_cases
from cogan.study.runs import Run
from cogan.study.study import Study
from cogan.study.volume_masks import CURRENT
from cogan.tasks import Task, process_items


class MaskPair(NamedTuple):
    """Two readers' results for one structure of one case. NaN is undefined."""

    case: str
    structure: str
    status: str  # of the current mask, and empty between two second readers
    dice: float
    asd: float
    hd95: float
    distance_unit: str
    first_size: float
    second_size: float
    size_unit: str


@dataclass(frozen=True)
class Agreement:
    """The comparison of `first_reader`, which is empty for the current masks, with another."""

    first_reader: str
    second_reader: str
    pairs: Sequence[MaskPair]

    def count_cases(self) -> Counter[str]:
        """Return the number of compared cases by the status of their current mask."""
        return Counter({pair.case: pair.status for pair in self.pairs}.values())

    def group_pairs(self) -> list[list[MaskPair]]:
        """Return the pairs of each structure, separately for each unit."""
        groups = defaultdict(list)
        for pair in self.pairs:
            groups[pair.structure, pair.size_unit].append(pair)
        return list(groups.values())

    def summarize(self) -> list[Row]:
        """Return a row of statistics for each of `group_pairs`."""
        return [self._summarize_group(pairs) for pairs in self.group_pairs()]

    def _summarize_group(self, all_pairs: Sequence[MaskPair]) -> Row:
        pairs, sizes = select_present_pairs(all_pairs), stack_sizes(all_pairs)
        return {
            "structure": all_pairs[0].structure,
            "first_reader": self.first_reader or "current mask",
            "second_reader": self.second_reader,
            "cases": len(pairs),
            "unapproved_model_output": sum(pair.status == Status.TO_REVIEW for pair in pairs),
            "unapproved_edited": sum(pair.status == Status.EDITED for pair in pairs),
            "absent_from_one": sum(not (pair.first_size and pair.second_size) for pair in pairs),
            "absent_from_both": len(all_pairs) - len(pairs),
            **{
                metric: compute_nanmean([getattr(pair, metric) for pair in pairs])
                for metric in ("dice", "asd", "hd95")
            },
            "distance_unit": all_pairs[0].distance_unit,
            **compute_icc(sizes)._asdict(),
            **compute_bland_altman(sizes)._asdict(),
            "size_unit": all_pairs[0].size_unit,
        }


def select_present_pairs(pairs: Sequence[MaskPair]) -> list[MaskPair]:
    """Omit the `pairs` of two empty masks, whose equal sizes would inflate the agreement."""
    return [pair for pair in pairs if pair.first_size or pair.second_size]


def stack_sizes(pairs: Sequence[MaskPair]) -> np.ndarray:
    """Return the sizes of `select_present_pairs` as (case, reader)."""
    sizes = [(pair.first_size, pair.second_size) for pair in select_present_pairs(pairs)]
    return np.reshape(sizes, (-1, 2))


def select_compared_cases(
    study: Study, second_reader: str, first_reader: str = CURRENT, approved_only: bool = False
) -> list[Case]:
    """Return the cases that are not excluded, and have a mask of each named reader."""
    if first_reader == second_reader:
        raise CoganError(f"Name two different readers, got {second_reader!r} twice.")
    cases = select_cases(study, approved_only)
    for reader in filter(None, (first_reader, second_reader)):
        if not (infos := study.masks.read_infos(reader)):
            names = ", ".join(study.masks.list_second_readers()) or "none"
            raise CoganError(f"The study has no mask of {reader!r}. Its second readers: {names}.")
        cases = [case for case in cases if case.name in infos]
    return cases


def compute_agreement(
    study: Study,
    run: Run | None,
    second_reader: str,
    first_reader: str = CURRENT,
    *,
    approved_only: bool = False,
) -> Task[Agreement]:
    """Compare the masks of `second_reader` with the current masks, or those of `first_reader`.

    `run` supplies the current mask of each case that is neither edited nor approved.
    """
    cases = select_compared_cases(study, second_reader, first_reader, approved_only)
    if CURRENT in (first_reader, second_reader):
        cases = yield from select_masked_cases(study, run, cases)
    if not cases:
        raise CoganError("No selected patient has a mask of both readers. Import more masks.")
    states = study.states.read_states()

    def read_reader_mask(case: Case, reader: str) -> tuple[IndexedMask, int]:
        if reader == CURRENT:
            mask = read_exported_mask(study, case, run)
            return IndexedMask(mask.values), mask.class_count
        stored = study.masks.read_mask(case.name, study.get_plane(case), reader)
        assert stored
        return IndexedMask(stored[1]), stored[0].class_count

    def compare_case(case: Case) -> list[MaskPair]:
        masks = [read_reader_mask(case, reader) for reader in (first_reader, second_reader)]
        status = "" if first_reader else states.get(case.name, CaseState()).status.value
        return [
            _compare_structure(study, case, status, class_index, [mask for mask, _ in masks])
            for class_index in range(1, len(study.structures) + 1)
            # A mask states nothing about a structure that was added after it.
            if all(class_index <= count or class_index in mask.boxes for mask, count in masks)
        ]

    pairs_by_case = yield from process_items("Comparing readers", cases, compare_case)
    return Agreement(first_reader, second_reader, [p for pairs in pairs_by_case for p in pairs])


def _compare_structure(
    study: Study, case: Case, status: str, class_index: int, masks: Sequence[IndexedMask]
) -> MaskPair:
    grid, plane = case.grid, study.get_plane(case)
    box = merge_boxes(mask.boxes.get(class_index) for mask in masks)
    first, second = (mask.values[box] == class_index for mask in masks)
    first_size, second_size = (
        convert_to_size(int(np.count_nonzero(region)), grid, plane) for region in (first, second)
    )
    if first_size and second_size:
        shape, spacing = grid.get_view_shape(plane), grid.get_view_spacing(plane)
        scores = Comparison(first, second, box, shape, spacing, grid.is_2d).compute_scores()
    else:
        scores = Scores(dice=0.0 if first_size or second_size else math.nan)
    return MaskPair(
        case=case.name,
        structure=study.structures[class_index - 1].name,
        status=status,
        dice=scores.dice,
        asd=scores.asd,
        hd95=scores.hd95,
        distance_unit=grid.unit,
        first_size=first_size,
        second_size=second_size,
        size_unit=get_size_unit(grid),
    )

import os
from pathlib import Path

import numpy as np
import pytest

from cogan.io.case import Case, Dataset
from cogan.io.grid import Grid
from cogan.io.structures import Structure
from cogan.study.implicit import compute_prepared_study_name
from cogan.study.schemas import format_cases_for_hashing, format_dataset_for_hashing

GRID = Grid((1, 2, 3), np.diag([1, 0.5, 0.5, 1]), 1, False, False, "CT")
CASE = Case("a", "p1", ("a.png",), GRID, "ff", None, {1: "m.png"})
DATASET = Dataset(Path("missing"), "task", (CASE,), (Structure(1, "cœur"),), 2)
# The expected values are the output of the first release.
CASE_TEXT = (
    "Case(name='a', patient='p1', files=('a.png',), grid=Grid(shape=(1, 2, 3), "
    "affine=array([[1. , 0. , 0. , 0. ],\n"
    "       [0. , 0.5, 0. , 0. ],\n"
    "       [0. , 0. , 0.5, 0. ],\n"
    "       [0. , 0. , 0. , 1. ]]), channels=1, calibrated=False, placed=False, modality='CT'), "
    "fingerprint='ff', label_map=None, masks={1: 'm.png'})"
)


def test_format_cases_for_hashing_matches_the_first_release():
    assert format_cases_for_hashing((CASE,)) == f"({CASE_TEXT},)"
    assert format_cases_for_hashing((CASE, CASE)) == f"({CASE_TEXT}, {CASE_TEXT})"


def test_format_dataset_for_hashing_matches_the_first_release():
    assert format_dataset_for_hashing(DATASET) == (
        f"Dataset(root={DATASET.root!r}, name='task', cases=({CASE_TEXT},), "
        "structures=(Structure(value=1, name='cœur'),), ignore=2)"
    )


@pytest.mark.skipif(os.name != "posix", reason="the name depends on the path class")
def test_compute_prepared_study_name_matches_the_first_release():
    assert compute_prepared_study_name(DATASET) == "0740cb0a434eadb7"

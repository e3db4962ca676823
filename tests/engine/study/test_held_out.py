from collections import Counter

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from cogan.study.held_out import sample_held_out_patients, select_held_out_patients


def test_sample_held_out_patients_keeps_its_seeded_split():
    patients = sample_held_out_patients("abcdefghij", 0.3, np.random.default_rng(0))
    assert patients == set("ceg")


def test_select_held_out_patients_keeps_its_seeded_split():
    slice_counts = Counter(dict(zip("abcdefghij", range(1, 11), strict=True)))
    assert select_held_out_patients(slice_counts, 0.3, np.random.default_rng(0)) == set("bei")


@given(st.lists(st.integers(1, 50), min_size=2, max_size=6), st.floats(0, 1))
def test_select_held_out_patients_leaves_patients_on_both_sides(counts, fraction):
    slice_counts = Counter({str(index): count for index, count in enumerate(counts)})
    patients = select_held_out_patients(slice_counts, fraction, np.random.default_rng(0))
    assert set() < patients < slice_counts.keys()

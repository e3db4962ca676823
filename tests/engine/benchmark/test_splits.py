from collections import Counter

import numpy as np
import pytest
from helpers import write_chests
from hypothesis import given
from hypothesis import strategies as st

from cogan.benchmark.grid import Grid
from cogan.benchmark.protocols import PROTOCOLS
from cogan.benchmark.splits import open_or_create_studies
from cogan.io.layouts import find_dataset
from cogan.study.held_out import select_held_out_patients
from cogan.tasks import finish


@given(
    st.lists(st.integers(1, 20), min_size=2, max_size=30), st.floats(0.05, 0.6), st.integers(0, 99)
)
def test_select_held_out_patients_is_a_proper_subset_near_the_fraction(counts, fraction, seed):
    slice_counts = Counter({f"p{index}": count for index, count in enumerate(counts)})
    patients = select_held_out_patients(slice_counts, fraction, np.random.default_rng(seed))
    assert set() < patients < set(slice_counts)
    assert abs(sum(slice_counts[name] for name in patients) - fraction * sum(counts)) <= max(counts)


@pytest.mark.slow
def test_select_held_out_patients_gives_the_papers_hippocampus_counts(real_data):
    dataset = finish(find_dataset(real_data / "Task04_Hippocampus"))
    anterior = dataset.structures[:1]
    slice_counts = Counter(
        {
            case.patient: int(dataset.read_mask(case, anterior, "axial").any((1, 2)).sum())
            for case in dataset.cases
        }
    )
    fraction = PROTOCOLS["hippocampus"].test_fraction
    patients = select_held_out_patients(slice_counts, fraction, np.random.default_rng(0))
    assert (slice_counts.total(), sum(slice_counts[name] for name in patients)) == (3699, 699)


@pytest.mark.parametrize(
    ("protocol_name", "expected_held_out", "expected_labelled"),
    [
        ("whole", ["chest0", "chest5"], ["chest2", "chest7"]),
        ("jsrt", ["chest0", "chest1", "chest4", "chest5"], ["chest6", "chest7"]),
    ],
)
def test_open_or_create_studies_draws_the_first_releases_split(
    tmp_path, protocol_name, expected_held_out, expected_labelled
):
    dataset = finish(find_dataset(write_chests(tmp_path / "data")))
    protocol = Grid(protocol_name, labelled=2).resolve_protocol()
    study = finish(open_or_create_studies(dataset, protocol, [1], tmp_path / "results"))[1]
    assert sorted(study.held_out_case_names) == expected_held_out
    assert (
        sorted(label.key.case_name for label in study.read_training_labels()) == expected_labelled
    )

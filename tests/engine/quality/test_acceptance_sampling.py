from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import hypergeom

from cogan.quality.acceptance_sampling import compute_defect_bound


@given(st.lists(st.integers(0, 600), min_size=3, max_size=3).filter(any).map(sorted))
def test_compute_defect_bound_is_the_largest_unrefuted_count(counts):
    defect_count, sample_count, population_count = counts
    bound = compute_defect_bound(population_count, sample_count, defect_count, 0.05)
    assert hypergeom.cdf(defect_count, population_count, bound, sample_count) > 0.05 - 1e-9
    if bound < population_count:
        assert hypergeom.cdf(defect_count, population_count, bound + 1, sample_count) < 0.05 + 1e-9

"""An exact upper confidence bound on the defective items of a finite population."""

import bisect
import math


def compute_defect_bound(
    population_count: int, sample_count: int, defect_count: int, significance: float
) -> int:
    """Return the most defects in the population that `defect_count` in the sample does not refute.

    The sample is drawn uniformly without replacement, so the count is hypergeometric. The true
    number exceeds the bound with a probability of at most `significance`.
    """

    def is_refuted(total: int) -> bool:
        sample_ways = sum(
            math.comb(total, k) * math.comb(population_count - total, sample_count - k)
            for k in range(defect_count + 1)
        )
        return sample_ways / math.comb(population_count, sample_count) <= significance

    return bisect.bisect_left(range(population_count + 1), True, key=is_refuted) - 1

"""Statistics over many cases: ROC and precision-recall curves, t-tests and reader agreement."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy import special, stats

BIN_COUNT, MAX_LOGIT = 2048, 16.0
MIN_ICC_CASE_COUNT = 3  # with 2, the estimate is unbounded
AGREEMENT_LIMIT_DEVIATIONS = 1.96


@dataclass
class CurveHistogram:
    """ROC and precision-recall curves over all pixels, from a histogram of constant size."""

    # (background or foreground, bin). Bins are uniform in logits, as most values are near 0 or 1.
    counts: np.ndarray = field(default_factory=lambda: np.zeros((2, BIN_COUNT), np.int64))

    def add(self, probabilities: np.ndarray, true: np.ndarray) -> None:
        """Count foreground `probabilities` against the Boolean `true` of the same shape."""
        fractions = (special.logit(probabilities.clip(0, 1)) / MAX_LOGIT + 1) / 2
        bins = (fractions * BIN_COUNT).clip(0, BIN_COUNT - 1).astype(np.int64) + BIN_COUNT * true
        self.counts += np.bincount(bins.ravel(), minlength=2 * BIN_COUNT).reshape(2, BIN_COUNT)

    @property
    def _positive_counts(self) -> np.ndarray:
        """The false and true positive counts at each threshold, from high to low."""
        return self.counts[:, self.counts.any(0)][:, ::-1].cumsum(1)

    def compute_roc(self) -> np.ndarray:
        """Return the false positive rates and the true positive rates, as (2, point)."""
        return np.pad(
            self._positive_counts / self.counts.sum(1, keepdims=True).clip(1), ((0, 0), (1, 0))
        )

    def compute_precision_recall(self) -> np.ndarray:
        """Return the recalls and the precisions, as (2, point)."""
        return np.stack(
            [self.compute_roc()[1, 1:], self._positive_counts[1] / self._positive_counts.sum(0)]
        )

    def compute_areas(self) -> dict[str, float]:
        """Return `roc_area`, and `pr_area` as average precision: trapezoids overestimate it."""
        if not self.counts.any(1).all():
            return {"roc_area": math.nan, "pr_area": math.nan}
        false_rates, true_rates = self.compute_roc()
        return {
            "roc_area": float(np.diff(false_rates) @ (true_rates[1:] + true_rates[:-1]) / 2),
            "pr_area": float(np.diff(true_rates) @ self.compute_precision_recall()[1]),
        }


def compute_variance(values: Sequence[float]) -> float:
    """Return the sample variance of the `values` that are not NaN, or NaN for fewer than 2."""
    defined = [value for value in values if not math.isnan(value)]
    return float(np.var(defined, ddof=1)) if len(defined) > 1 else math.nan


def compute_paired_t_test(
    first: Mapping[str, float], second: Mapping[str, float]
) -> tuple[int, float, float]:
    """Pair scores by case. Return the pair count, the mean `first` - `second` and two-sided p."""
    differences = np.array([first[case] - second[case] for case in first if case in second])
    differences = differences[~np.isnan(differences)]
    if len(differences) < 2 or not differences.std():
        return len(differences), float(differences[0]) if len(differences) else math.nan, math.nan
    return len(differences), differences.mean(), float(stats.ttest_1samp(differences, 0).pvalue)


class IntraclassCorrelation(NamedTuple):
    """ICC(2,1) and its 95% confidence interval. NaN is undefined."""

    icc: float = math.nan
    icc_lower: float = math.nan
    icc_upper: float = math.nan


def compute_icc(ratings: np.ndarray) -> IntraclassCorrelation:
    """Return ICC(2,1) of `ratings` (case, reader), as in Shrout and Fleiss (1979)."""
    n, k = ratings.shape
    if n < MIN_ICC_CASE_COUNT or not np.ptp(ratings, axis=0).any():
        return IntraclassCorrelation()
    if not np.ptp(ratings, axis=1).any():
        return IntraclassCorrelation(1.0, 1.0, 1.0)
    case_means, reader_means = ratings.mean(axis=1), ratings.mean(axis=0)
    residuals = ratings - case_means[:, None] - reader_means + ratings.mean()
    # The mean squares of the two-way analysis of variance.
    cases, readers = k * case_means.var(ddof=1), n * reader_means.var(ddof=1)
    error = np.square(residuals).sum() / ((n - 1) * (k - 1))
    noise = k * readers + (k * n - k - n) * error
    icc = n * (cases - error) / (n * cases + noise)
    # Satterthwaite's degrees of freedom. They are 0 or undefined if all case means are equal.
    reader_term, error_term = k * icc * readers, (n * (1 + (k - 1) * icc) - k * icc) * error
    with np.errstate(all="ignore"):
        degrees = (k - 1) * (n - 1) * (reader_term + error_term) ** 2
        degrees /= (n - 1) * reader_term**2 + error_term**2
        factors = 1 / stats.f.ppf(0.975, n - 1, degrees), stats.f.ppf(0.975, degrees, n - 1)
        bounds = [n * (f * cases - error) / (n * f * cases + noise) for f in factors]
    return IntraclassCorrelation(*map(float, (icc, *bounds)))


class BlandAltman(NamedTuple):
    """The mean difference, and the 95% limits of agreement. NaN is undefined."""

    bias: float
    lower_limit: float
    upper_limit: float


def compute_bland_altman(ratings: np.ndarray) -> BlandAltman:
    """Return the statistics of the first minus the second column of `ratings` (case, reader)."""
    differences = ratings[:, 0] - ratings[:, 1]
    bias = float(differences.mean()) if len(differences) else math.nan
    margin = AGREEMENT_LIMIT_DEVIATIONS * math.sqrt(compute_variance(differences.tolist()))
    return BlandAltman(bias, bias - margin, bias + margin)

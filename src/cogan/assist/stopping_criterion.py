"""The stopping criterion for labelling: the trend of the proposals' Dice with confirmed labels."""

from collections.abc import Sequence
from statistics import fmean

WINDOW_SIZE = 15  # proposals
MIN_DICE_GAIN = 0.01  # between consecutive windows


def compute_running_mean(scores: Sequence[float], window_size: int = WINDOW_SIZE) -> list[float]:
    """Return, for each of `scores`, the mean of up to `window_size` scores that end with it."""
    return [fmean(scores[max(end - window_size, 0) : end]) for end in range(1, len(scores) + 1)]


def get_stopping_advice(scores: Sequence[float]) -> str:
    """Return a sentence on whether the proposals' Dice `scores`, oldest first, still rise."""
    if len(scores) < 2 * WINDOW_SIZE:
        return "How well each proposal matched what you confirmed. Stop when it levels off."
    means = compute_running_mean(scores)
    previous_mean, latest_mean = means[-1 - WINDOW_SIZE], means[-1]
    is_rising = latest_mean - previous_mean > MIN_DICE_GAIN
    conclusion = "more labels still help" if is_rising else "it has levelled off"
    return (
        f"The last {WINDOW_SIZE} proposals scored {latest_mean:.2f}, after {previous_mean:.2f}: "
        f"{conclusion}."
    )

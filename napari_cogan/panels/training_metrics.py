"""The display of a training's metrics, as curves and as text."""

from collections.abc import Mapping, Sequence

from cogan.assist.stopping_criterion import compute_running_mean
from cogan.evaluation.drawing import MAP_COLORS
from cogan.study.run_record import DISCRIMINATOR_SCORE, CurvePoint, get_score_key
from napari_cogan.widgets.plot import Plot

GENERATOR_NAMES = ("G1", "G2")
MAX_POINT_COUNT = 500
SMOOTHING_WINDOW = 8  # points
# The color of each metric's curve, and whether it is dashed.
SERIES_STYLES = {
    **{name: (MAP_COLORS[name], False) for name in GENERATOR_NAMES},
    DISCRIMINATOR_SCORE: ("#909090", False),
    **{get_score_key(name): (MAP_COLORS[name], True) for name in GENERATOR_NAMES},
}


def plot_training_curve(plot: Plot, curve: Sequence[CurvePoint]) -> None:
    """Replace the series of `plot` with the smoothed metrics of `curve`, against minutes."""
    plot.retain_series({key for point in curve for key in point.metrics})
    for key, (color, is_dashed) in SERIES_STYLES.items():
        if points := [point for point in curve if key in point.metrics]:
            points = points[:: len(points) // MAX_POINT_COUNT + 1]
            minutes = [point.seconds / 60 for point in points]
            values = compute_running_mean([p.metrics[key] for p in points], SMOOTHING_WINDOW)
            plot.set_series(key, color, minutes, values, dashed=is_dashed)


def format_discriminator_scores(metrics: Mapping[str, float]) -> str:
    """Return a line with the discriminator's scores in `metrics` (0 is fake, 1 is real), or ""."""
    if DISCRIMINATOR_SCORE in metrics:
        return f"The discriminator's score: {metrics[DISCRIMINATOR_SCORE]:.2f}"
    scores = [
        f"{name} {metrics[key]:.2f}"
        for name in GENERATOR_NAMES
        if (key := get_score_key(name)) in metrics
    ]
    return f"The discriminator's scores: {', '.join(scores)}" if scores else ""

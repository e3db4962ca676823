"""A benchmark's plots, as PNG data."""

import itertools
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from scipy import ndimage

from cogan.benchmark.results import Result
from cogan.evaluation.case_evaluation import Row
from cogan.evaluation.figures import encode_png
from cogan.io.structures import PALETTE, YELLOW

MARKER_BY_LINE_STYLE = {"-": "o", "--": "s", ":": "^", "-.": "x"}
SERIES_STYLES = list(itertools.product(MARKER_BY_LINE_STYLE, (c for c in PALETTE if c != YELLOW)))


def render_plots(results: Sequence[Result], summary_rows: Sequence[Row]) -> dict[str, bytes]:
    """Return the PNG data of each plot, keyed by file stem."""
    has_many_structures = len({result.structure for result in results}) > 1

    def format_label(structure: str, title: str) -> str:
        return f"{structure}: {title}" if has_many_structures else title

    by_label = {format_label(result.structure, result.title): result for result in results}
    plots = {
        "roc": _render_line_plot(
            {label: result.test_curves.compute_roc() for label, result in by_label.items()},
            "False positive rate",
            "Sensitivity",
            xlim=(0, 0.1),
            ylim=(0.5, 1.005),
        ),
        "precision-recall": _render_line_plot(
            {
                label: result.test_curves.compute_precision_recall()
                for label, result in by_label.items()
            },
            "Recall",
            "Precision",
            xlim=(0.5, 1),
            ylim=(0.5, 1.005),
        ),
        "training": _render_line_plot(
            {label: _compute_learning_curve(result) for label, result in by_label.items()},
            "Minutes of training",
            "Dice on the labels",
            ylim=(0, 1),
        ),
    }
    g2_method_titles = {row["method"] for row in summary_rows if row["output"] == "G2"}
    points_by_label = defaultdict(list)
    for row in summary_rows:
        if row["output"] == ("G2" if row["method"] in g2_method_titles else "G1"):
            label = format_label(row["structure"], "{method}, {recipe}, {budget}".format(**row))
            points_by_label[label].append((row["unlabelled"], row["dice"]))
    if points_by_label:
        plots["unlabelled"] = _render_line_plot(
            {label: np.array(points).T for label, points in points_by_label.items()},
            "Unlabelled slices",
            "Dice of G2, or of a lone G1",
            has_markers=True,
        )
    return plots


def _compute_learning_curve(result: Result) -> np.ndarray:
    """Return (2, step_count): the first seed's minutes, and its generators' smoothed mean Dice."""
    curve = result.records[0].curve
    dice_scores = [
        np.mean([point.metrics[name] for name in ("G1", "G2") if name in point.metrics])
        for point in curve
    ]
    smoothed_scores = ndimage.uniform_filter1d(dice_scores, len(curve) // 30 + 1)
    return np.stack([[point.seconds / 60 for point in curve], smoothed_scores])


def _render_line_plot(
    series: Mapping[str, np.ndarray],
    x_label: str,
    y_label: str,
    has_markers: bool = False,
    **axis_limits: tuple,
) -> bytes:
    """Plot `series`, which maps each legend label to x and y values of shape (2, point_count)."""
    figure = Figure(figsize=(10, max(4.5, 0.2 * len(series))), dpi=90, layout="constrained")
    axes = figure.subplots(subplot_kw={"xlabel": x_label, "ylabel": y_label, **axis_limits})
    for values, (line_style, color) in zip(series.values(), itertools.cycle(SERIES_STYLES)):
        marker = MARKER_BY_LINE_STYLE[line_style] if has_markers else ""
        axes.plot(*values, linestyle=line_style, color=color, marker=marker)
    axes.grid(alpha=0.3)
    legend = figure.legend(axes.lines, list(series), loc="outside right upper", fontsize=8)
    for text in legend.get_texts():
        text.set_parse_math(False)  # a structure's name may contain "$"
    return encode_png(figure)

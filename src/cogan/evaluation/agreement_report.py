"""Reader agreement as an HTML page with Bland-Altman plots, or as a table."""

import base64
import math
from collections.abc import Sequence
from pathlib import Path

from cogan.evaluation.agreement import Agreement, MaskPair, stack_sizes
from cogan.evaluation.pseudonyms import assign_study_pseudonyms, pseudonymize_rows
from cogan.evaluation.report import format_value, write_page
from cogan.evaluation.results_table import check_study_output
from cogan.evaluation.spreadsheet import TABLE_SUFFIXES, check_suffix, write_table
from cogan.evaluation.statistics import compute_bland_altman
from cogan.study.study import Study

AGREEMENT_SUFFIXES = (".html", *TABLE_SUFFIXES)


def write_agreement(
    study: Study,
    agreement: Agreement,
    target: Path,
    *,
    use_pseudonyms: bool = False,
    overwrite: bool = False,
) -> None:
    """Write the page to an .html `target`, or the summary, which names no case, to a table."""
    check_suffix(target, AGREEMENT_SUFFIXES)
    check_study_output(study, target, overwrite)
    if target.suffix.lower() in TABLE_SUFFIXES:
        write_table(agreement.summarize(), target)
        return
    rows, title = [pair._asdict() for pair in agreement.pairs], "Reader agreement"
    if use_pseudonyms:
        rows = pseudonymize_rows(rows, assign_study_pseudonyms(study))
    else:
        title += f": {study.dataset.name}"
    figures = [
        (pairs[0].structure, base64.b64encode(render_bland_altman(pairs)).decode())
        for pairs in agreement.group_pairs()
        if len(stack_sizes(pairs))
    ]
    write_page(
        "evaluation/agreement.html",
        target,
        title=title,
        agreement=agreement,
        case_counts=agreement.count_cases(),
        figures=figures,
        rows=rows,
    )


def render_bland_altman(pairs: Sequence[MaskPair]) -> bytes:
    """Return a PNG of the size differences of one structure's `pairs` against their means."""
    from matplotlib.figure import Figure  # matplotlib is slow to import

    from cogan.evaluation.figures import encode_png

    sizes, unit = stack_sizes(pairs), pairs[0].size_unit
    bias, lower_limit, upper_limit = compute_bland_altman(sizes)
    figure = Figure(figsize=(5.6, 4), dpi=150, layout="constrained")
    axes = figure.subplots()
    axes.axhline(0, color="#bbbbbb", linewidth=0.8)
    axes.scatter(sizes.mean(axis=1), sizes[:, 0] - sizes[:, 1], s=22, color="#0072b2", zorder=3)
    axes.axhline(bias, color="black", label=f"Bias {format_value(bias)}")
    if not math.isnan(lower_limit):
        label = f"95% limits {format_value(lower_limit)} to {format_value(upper_limit)}"
        axes.axhline(lower_limit, color="#d55e00", linestyle="--", label=label)
        axes.axhline(upper_limit, color="#d55e00", linestyle="--")
    axes.set_title(f"{pairs[0].structure} (n = {len(sizes)})", parse_math=False)
    axes.set(xlabel=f"Mean of both readers ({unit})", ylabel=f"First − second reader ({unit})")
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    return encode_png(figure)

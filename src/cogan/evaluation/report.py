"""Rows of scores as a table of means, a CSV file and an HTML page."""

import base64
import csv
import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from cogan.evaluation.case_evaluation import CaseEvaluation, Row
from cogan.evaluation.metrics import METRICS, average_scores
from cogan.evaluation.rows import EXPOSURE_TITLES, ScoreRow
from cogan.evaluation.spreadsheet import escape_formula
from cogan.evaluation.summary import CaseSummary, StructureResult, rank_cases
from cogan.files import write_file_atomically
from cogan.tasks import Task, process_items

MAX_FIGURE_COUNT = 6


def format_value(value: Any) -> str:
    """Return `value` for display. A float gets about three significant digits, and NaN a dash."""
    if not isinstance(value, float):
        return str(value)
    if math.isnan(value):
        return "–"
    decimals = sum(abs(value) < limit for limit in (1, 10, 100))
    return f"{value:.{decimals}f}"


def summarize_rows(rows: Sequence[ScoreRow]) -> list[Row]:
    """Return the mean scores of `rows`, grouped by structure, training exposure and unit."""
    groups: dict[tuple[str, str, str], list[StructureResult]] = defaultdict(list)
    for row in rows:
        if row.result.scored_slice_count:
            training_use = row.summary.training_use
            trained_on = EXPOSURE_TITLES[training_use.exposure] if training_use else ""
            groups[row.result.name, trained_on, row.summary.distance_unit].append(row.result)
    return [
        {
            "structure": structure_name,
            **({"trained_on": trained_on} if trained_on else {}),
            "cases": sum(not math.isnan(result.scores.dice) for result in results),
            "slices_scored": sum(result.scored_slice_count for result in results),
            **average_scores([result.scores for result in results])._asdict(),
            "distance_unit": unit,
            "absent_from_both": sum(math.isnan(result.scores.dice) for result in results),
        }
        for (structure_name, trained_on, unit), results in sorted(groups.items())
    ]


def write_csv(
    rows: Sequence[Row],
    target: Path,
    empty_columns: Sequence[str] = ("case", "structure", *METRICS),
) -> None:
    """Write `rows` atomically to `target`, under the first row's keys or else `empty_columns`."""
    with (
        write_file_atomically(target) as temporary_path,
        temporary_path.open("w", newline="", encoding="utf-8") as file,
    ):
        writer = csv.DictWriter(file, list(rows[0]) if rows else empty_columns)
        writer.writeheader()
        writer.writerows({key: _format_cell(value) for key, value in row.items()} for row in rows)


def write_html(
    rows: Sequence[ScoreRow],
    evaluate_case: Callable[[str], CaseEvaluation],
    title: str,
    target: Path,
    pseudonyms: Mapping[str, str] | None = None,
) -> Task[None]:
    """Write the report of `rows`. `evaluate_case` loads the worst cases by name, for figures.

    `pseudonyms` replace the case names. `title`, which names directories, is then not used.
    """
    from cogan.evaluation.figures import render_worst_slice  # matplotlib is slow to import

    def get_display_name(summary: CaseSummary) -> str:
        return summary.name if pseudonyms is None else pseudonyms[summary.name]

    def render_figure(summary: CaseSummary) -> tuple[str, str]:
        name = get_display_name(summary)
        png = render_worst_slice(evaluate_case(summary.name), summary.tolerance, title=name)
        return name, base64.b64encode(png).decode()

    ranked = rank_cases({row.summary.name: row.summary for row in rows}.values())
    rank_by_name = {summary.name: rank for rank, summary in enumerate(ranked)}
    figures = yield from process_items(
        "Drawing the worst cases", ranked[:MAX_FIGURE_COUNT], render_figure
    )
    write_page(
        "evaluation/report.html",
        target,
        title=title if pseudonyms is None else "Segmentation report",
        has_pseudonyms=pseudonyms is not None,
        means=summarize_rows(rows),
        rows=[
            row | {"case": get_display_name(row.summary)}
            for row in sorted(rows, key=lambda row: rank_by_name[row.summary.name])
        ],
        figures=figures,
    )


def write_page(template: str, target: Path, **variables: Any) -> None:
    """Render `template`, a path within the package, to one self-contained file at `target`."""
    import jinja2

    environment = jinja2.Environment(loader=jinja2.PackageLoader("cogan", "."), autoescape=True)
    html = environment.get_template(template).render(
        format_value=format_value,
        format_heading=_format_heading,
        list_nonempty_columns=_list_nonempty_columns,
        **variables,
    )
    with write_file_atomically(target) as temporary_path:
        temporary_path.write_text(html, encoding="utf-8")


def _format_heading(key: str) -> str:
    return METRICS.get(key) or key[:1].upper() + key[1:].replace("_", " ")


def _list_nonempty_columns(rows: Sequence[Row]) -> list[str]:
    def is_empty(value: Any) -> bool:
        return math.isnan(value) if isinstance(value, float) else value in (0, "")

    keys = (key for key in rows[0] if key != "tolerance")
    return [key for key in keys if not all(is_empty(row[key]) for row in rows)]


def _format_cell(value: Any) -> Any:
    if isinstance(value, float):
        return "" if math.isnan(value) else round(value, 6) or value  # a tiny p-value is not 0
    return escape_formula(value) if isinstance(value, str) else value

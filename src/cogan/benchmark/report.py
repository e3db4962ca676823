"""A benchmark's output: CSV files, plots and an HTML page."""

import base64
import math
from collections.abc import Sequence
from pathlib import Path

from cogan.benchmark.plots import render_plots
from cogan.benchmark.protocols import PROTOCOLS
from cogan.benchmark.results import MAIN_METRICS, PublishedResults, Result, read_published_results
from cogan.benchmark.storage import read_description
from cogan.benchmark.tables import (
    LOW_DICE_COLUMN,
    build_area_rows,
    build_case_rows,
    build_t_test_rows,
)
from cogan.evaluation.case_evaluation import Row
from cogan.evaluation.metrics import METRICS, RATES
from cogan.evaluation.report import format_value, write_csv, write_page
from cogan.files import write_file_atomically

KEY_COLUMNS = ("structure", "method", "recipe", "budget", "labelled", "unlabelled", "output")
RATE_TABLE_COLUMNS = (
    *RATES, "best_dice", "worst_dice", LOW_DICE_COLUMN, "missed", "hd_where_found",
    "asd_where_found",
)  # fmt: skip


def write_report(
    benchmark_directory: Path, results: Sequence[Result], summary_rows: Sequence[Row]
) -> Path:
    """Write all output for `results` into `benchmark_directory`, and return the page's path."""
    area_rows, t_test_rows = build_area_rows(results), build_t_test_rows(results)
    plots = render_plots(results, summary_rows) if results else {}
    for stem, rows in (
        ("cases", build_case_rows(results)),
        ("summary", summary_rows),
        ("areas", area_rows),
        ("t-tests", t_test_rows),
    ):
        if rows:
            write_csv(rows, benchmark_directory / f"{stem}.csv")
    for stem, png in plots.items():
        with write_file_atomically(benchmark_directory / f"{stem}.png") as temporary_path:
            temporary_path.write_bytes(png)
    description = read_description(benchmark_directory)
    published_results = read_published_results(description.protocol_name)
    page_path = benchmark_directory / "report.html"
    write_page(
        "benchmark/report.html",
        page_path,
        title=f"{description.dataset_name}, {description.protocol_name} protocol",
        published_dataset_name=PROTOCOLS[description.protocol_name].published_dataset_name,
        main_rows=[_format_main_row(row, published_results) for row in summary_rows],
        rate_rows=[_select_columns(row, *RATE_TABLE_COLUMNS) for row in summary_rows],
        area_rows=area_rows,
        t_test_rows=[_format_t_test_row(row) for row in t_test_rows],
        plots={stem: base64.b64encode(png).decode() for stem, png in plots.items()},
    )
    return page_path


def _select_columns(row: Row, *columns: str) -> Row:
    return {column: row[column] for column in (*KEY_COLUMNS, *columns)}


def _format_main_row(row: Row, published_results: PublishedResults) -> Row:
    published_row = published_results.get((row["method"], row["unlabelled"], row["output"]), {})
    return {
        **_select_columns(row, "seeds", "cases", "minutes"),
        **{
            metric: f"{format_value(row[metric])} ({format_value(row[f'{metric}_variance'])})"
            for metric in MAIN_METRICS
        },
        "distance_unit": row["distance_unit"],
        **{f"published {METRICS[m]}": published_row.get(m, math.nan) for m in MAIN_METRICS},
    }


def _format_t_test_row(row: Row) -> Row:
    formatted_row = _select_columns(row, "against", "pairs")
    for metric in MAIN_METRICS:
        p_value = row[f"{metric}_p"]
        p_text = "< 0.001" if p_value < 0.001 else format_value(p_value)
        formatted_row[metric] = f"{row[f'{metric}_difference']:+.3f} (p {p_text})"
    return formatted_row

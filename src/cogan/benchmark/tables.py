"""The rows of a benchmark's CSV files."""

import math
from collections.abc import Sequence

from cogan.benchmark.results import MAIN_METRICS, Result
from cogan.evaluation.case_evaluation import Row
from cogan.evaluation.metrics import RATES, compute_nanmean
from cogan.evaluation.statistics import compute_paired_t_test, compute_variance
from cogan.methods.catalog import METHODS

LOW_DICE_THRESHOLD = 0.8
LOW_DICE_COLUMN = f"under_{LOW_DICE_THRESHOLD}"


def build_case_rows(results: Sequence[Result]) -> list[Row]:
    """Return a row for each result, output, seed and test case."""
    return [
        result.key_columns | row
        for result in results
        for rows in result.rows_by_output.values()
        for row in rows
    ]


def build_summary_rows(results: Sequence[Result]) -> list[Row]:
    """Return a row of statistics over the test cases for each result and output."""
    return [
        _summarize_output(result, output) for result in results for output in result.rows_by_output
    ]


def build_area_rows(results: Sequence[Result]) -> list[Row]:
    """Return a row for each result, with the areas under its ROC and precision-recall curves."""
    return [
        {
            **result.key_columns,
            **result.test_curves.compute_areas(),
            "test_score": sum(result.test_curves.compute_areas().values()),
            "training_score": sum(result.training_curves.compute_areas().values()),
        }
        for result in results
    ]


def build_t_test_rows(results: Sequence[Result]) -> list[Row]:
    """Return the paired t-tests of each result against its reference, for each common output."""
    rows = []
    for result in results:
        if not (reference := _find_reference_result(result, results)):
            continue
        for output in result.rows_by_output:
            if output not in reference.rows_by_output:
                continue
            row = {**result.key_columns, "output": output, "against": reference.title}
            for metric in MAIN_METRICS:
                row["pairs"], row[f"{metric}_difference"], row[f"{metric}_p"] = (
                    compute_paired_t_test(
                        result.compute_case_means(output, metric),
                        reference.compute_case_means(output, metric),
                    )
                )
            rows.append(row)
    return rows


def _summarize_output(result: Result, output: str) -> Row:
    rows = [row for row in result.rows_by_output[output] if not math.isnan(row["dice"])]
    detected_rows = [row for row in rows if not row["missed"]]
    dice_scores, records = [row["dice"] for row in rows], result.records
    summary = {**result.key_columns, "output": output, "seeds": len(records), "cases": len(rows)}
    for metric in MAIN_METRICS:
        values = [row[metric] for row in rows]
        summary |= {metric: compute_nanmean(values), f"{metric}_variance": compute_variance(values)}
    return {
        **summary,
        "distance_unit": " and ".join(sorted({row["distance_unit"] for row in rows})),
        "missed": len(rows) - len(detected_rows),
        **{
            f"{metric}_where_found": compute_nanmean([row[metric] for row in detected_rows])
            for metric in ("hd", "asd")
        },
        **{rate: compute_nanmean([row[rate] for row in rows]) for rate in RATES},
        "best_dice": max(dice_scores, default=math.nan),
        "worst_dice": min(dice_scores, default=math.nan),
        LOW_DICE_COLUMN: sum(dice < LOW_DICE_THRESHOLD for dice in dice_scores),
        "steps": round(compute_nanmean([record.elapsed.step_count for record in records])),
        "minutes": compute_nanmean([record.elapsed.seconds / 60 for record in records]),
        "device": records[0].device,
    }


def _find_reference_result(result: Result, results: Sequence[Result]) -> Result | None:
    """Return the most similar result of the main method of the paper that `result` belongs to.

    The reference of the main method itself has the paper recipe or more unlabelled slices.
    """
    main_method_title = METHODS[METHODS[result.settings.method].paper].title

    def get_rank(other: Result) -> tuple:
        return other.settings.recipe == "paper", other.settings.unlabelled

    def get_similarity(other: Result) -> tuple:
        matches = [other.key_columns[k] == result.key_columns[k] for k in ("budget", "unlabelled")]
        return *matches, *get_rank(other)

    candidates = [
        other
        for other in results
        if (other.settings.title, other.structure) == (main_method_title, result.structure)
        and (result.settings.title != main_method_title or get_rank(other) > get_rank(result))
    ]
    return max(candidates, key=get_similarity, default=None)

import math

import numpy as np
import pytest
from medpy.metric import binary

from cogan.errors import CoganError
from cogan.evaluation.agreement import compute_agreement
from cogan.evaluation.agreement_report import write_agreement
from cogan.study import approval
from cogan.study.current_mask import read_current_mask
from cogan.tasks import finish


def draw_box(study, width):
    values = np.zeros(study.get_shape(next(iter(study.cases.values()))), np.uint8)
    values[2:6, 5:15, 5 : 5 + width] = 1  # 0.8 mL for each column
    return values


def store_masks(study, width_pairs):
    for case, (first_width, second_width) in zip(study.cases.values(), width_pairs, strict=False):
        mask = read_current_mask(study, case, None)
        mask.values[:] = draw_box(study, first_width)
        approval.approve_mask(study, mask, "Ada")
        approval.save_second_reader_mask(study, case, draw_box(study, second_width), "<Bo>")


def test_compute_agreement_omits_excluded_cases_and_absent_structures(study):
    store_masks(study, [(10, 8), (20, 20), (5, 0), (0, 0), (30, 1)])
    approval.exclude_case(study, list(study.cases)[4], "motion", "Ada")
    study.add_structure("later")
    (row,) = finish(compute_agreement(study, None, "<Bo>")).summarize()
    assert (row["cases"], row["absent_from_one"], row["absent_from_both"]) == (3, 1, 1)
    assert row["dice"] == pytest.approx((16 / 18 + 1 + 0) / 3)
    distance = binary.assd(draw_box(study, 10), draw_box(study, 8), (5, 2, 2))
    assert row["asd"] == pytest.approx(distance / 2, rel=0.02)
    differences = 0.8 * np.array([2, 0, 5])
    limits = differences.mean() + 1.96 * differences.std(ddof=1) * np.array([0, -1, 1])
    assert [row["bias"], row["lower_limit"], row["upper_limit"]] == pytest.approx(limits)
    assert row["icc_lower"] < row["icc"] < row["icc_upper"] < 1


def test_compute_agreement_compares_two_second_readers_on_their_common_cases(study):
    with pytest.raises(CoganError, match="no mask of 'Cy'"):
        finish(compute_agreement(study, None, "Cy"))
    store_masks(study, [(1, 8), (1, 20)])
    first, _, third, *_ = study.cases.values()
    approval.save_second_reader_mask(study, third, draw_box(study, 8), "Cy")
    with pytest.raises(CoganError, match="both readers"):
        finish(compute_agreement(study, None, "Cy", "<Bo>"))
    approval.save_second_reader_mask(study, first, draw_box(study, 8), "Cy")
    (row,) = finish(compute_agreement(study, None, "Cy", "<Bo>")).summarize()
    assert (row["cases"], row["dice"], row["bias"]) == (1, 1, 0)
    assert math.isnan(row["icc"]) and math.isnan(row["lower_limit"])


@pytest.mark.parametrize(
    ("width_pairs", "plot_count"), [([(0, 0)], 0), ([(3, 4)], 1), ([(3, 4), (5, 5)], 1)]
)
def test_write_agreement_with_pseudonyms_names_nothing(study, tmp_path, width_pairs, plot_count):
    store_masks(study, width_pairs)
    agreement = finish(compute_agreement(study, None, "<Bo>"))
    write_agreement(study, agreement, tmp_path / "page.html", use_pseudonyms=True)
    page = (tmp_path / "page.html").read_text("utf-8")
    assert page.count("<img") == plot_count and "&lt;Bo&gt;" in page and "P000" in page
    for text in (*study.cases, study.dataset.name, tmp_path.name, "<Bo>", ">nan", " nan"):
        assert text not in page

import shutil

import numpy as np
import pytest
from helpers import run_and_collect_problems

from cogan.evaluation.maps import MapKind, View
from cogan.evaluation.review import Review
from cogan.evaluation.view_model import CaseViewModel
from cogan.io.structures import get_structure_rgb
from cogan.study.runs import list_runs

pytestmark = pytest.mark.slow


def test_rows_names_an_unreadable_reference_mask_and_hides_no_prediction(
    trained, phantoms, tmp_path
):
    trained.relocate(shutil.copytree(phantoms, tmp_path / "data"))
    (tmp_path / "data" / "labelsTr" / "synthetic_01.nii.gz").write_text("no")
    review = Review(trained, list_runs(trained)[0])
    rows, problems = run_and_collect_problems(review.rows(1.0))
    assert (len(rows), rows[0]["slices_scored"]) == (6, 0)
    assert "synthetic_01.nii.gz cannot be read" in problems[0]
    view_model = CaseViewModel(review.load_case(trained.cases["synthetic_01"]), [1], 1.0)
    view_model.prepare(View.SURFACE)
    assert view_model.masks[MapKind.FINAL].any()
    assert np.allclose(view_model.mesh.colors[:, :3] * 255, get_structure_rgb(1))

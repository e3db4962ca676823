from types import SimpleNamespace

import numpy as np
import pytest
from helpers import draw_disc
from prompt_helpers import StandInModel

from cogan.assist.refinement import MIN_SCORE_COUNT, ProposalRefiner
from cogan.evaluation.metrics import compute_dice
from cogan.io.layouts import find_dataset
from cogan.prompts.segmenter import PromptSegmenter
from cogan.study.create import Setup, create_study
from cogan.tasks import finish


@pytest.mark.parametrize("label_radius", [8, 12])
def test_proposal_refiner_proposes_version_that_matched_the_labels(
    phantoms, tmp_path, label_radius
):
    study = finish(
        create_study(tmp_path, finish(find_dataset(phantoms)), Setup(mask_use="reference"))
    )
    case = study.training_cases[0]
    shape = study.get_shape(case)
    small, large, label = (draw_disc(shape[1:], (20, 20), r) for r in (8, 12, label_radius))
    pixels = np.broadcast_to(large, (1, *shape))
    scan = SimpleNamespace(pixels=pixels, get_display_range=lambda: (0, 1))
    refiner = ProposalRefiner(study, PromptSegmenter(StandInModel()))
    keys = study.list_slice_keys(case)
    for key in keys[:MIN_SCORE_COUNT]:
        assert np.array_equal(refiner.improve_proposal(key, scan, small), small)
        study.labels.confirm({key: label})
        refiner.score_proposals()
    assert compute_dice(refiner.improve_proposal(keys[-1], scan, small), label) > 0.95

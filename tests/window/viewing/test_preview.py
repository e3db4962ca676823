from types import SimpleNamespace

import numpy as np
import pytest
from helpers import draw_disc

pytestmark = pytest.mark.slow


def test_update_from_outlines_a_structure_and_omits_noise(user, study, monkeypatch):
    user.open(study, "Train")
    shape = user.workspace.scan.shape[1:]
    masks = draw_disc(shape, (24, 20), 5), np.random.default_rng(0).integers(0, 2, shape, np.uint8)
    monkeypatch.setattr("cogan.inference.segmentation.segment_slice_by_generator", lambda *_: masks)
    model = SimpleNamespace(generator_names=["G1", "G2"], structures=study.structures)
    user.dock.train.preview.update_from(model)
    points = user.get_layer("Live preview").data[:, 0] / user.workspace.scan.spacing[1:]
    assert np.allclose(np.linalg.norm(points - (24, 20), axis=1), 5, atol=1)

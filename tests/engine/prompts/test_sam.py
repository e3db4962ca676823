import numpy as np
import pytest
from cli_helpers import run_cli
from helpers import draw_disc

from cogan.errors import CoganError
from cogan.evaluation.metrics import compute_dice
from cogan.prompts import weights
from cogan.prompts.inputs import Box, SliceImage
from cogan.prompts.propagation import propagate_structure
from cogan.prompts.segmenter import PromptSegmenter
from cogan.tasks import finish


@pytest.mark.slow
def test_pretrained_model_installs_offline_then_segments_and_tracks(tmp_path, monkeypatch):
    monkeypatch.setenv("COGAN_CACHE", str(tmp_path / "online"))
    assert run_cli("weights", "--prompts", "-o", tmp_path / "prompts.safetensors") == 0
    monkeypatch.setenv("COGAN_CACHE", str(tmp_path / "offline"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    segmenter = PromptSegmenter()
    with pytest.raises(CoganError, match="Download it first"):
        segmenter.load_model()
    assert run_cli("weights", "--prompts", "--install", tmp_path / "prompts.safetensors") == 0

    truth = np.stack([draw_disc((60, 80), (20, 52), radius) for radius in (13, 11)])
    image = 100.0 * (truth + draw_disc((60, 80), (42, 20), 10))
    image += np.random.default_rng(0).normal(0, 5, image.shape)
    label_map, box = np.zeros_like(truth), Box((5, 37), (35, 67))
    label_map[0] = segmenter.apply_prompts(SliceImage(image[0], (0, 120)), label_map[0], 1, [box])
    finish(propagate_structure(segmenter, image, (0, 120), label_map, 1, [0])).write_into(label_map)
    assert min(map(compute_dice, label_map, truth, strict=True)) > 0.93


def test_install_weights_rejects_another_file(tmp_path, monkeypatch):
    monkeypatch.setenv("COGAN_CACHE", str(tmp_path / "cache"))
    (path := tmp_path / "other.safetensors").write_text("text")
    with pytest.raises(CoganError, match="weights --prompts"):
        finish(weights.install_weights(path))
    assert not weights.has_weights()

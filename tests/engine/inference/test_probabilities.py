import numpy as np

from cogan.inference import probabilities
from cogan.io.layouts import find_dataset
from cogan.io.phantoms import write_phantoms
from cogan.model.serialization import load_model
from cogan.study.create import create_study
from cogan.tasks import finish
from cogan.training.loop import train
from cogan.training.settings import Settings


def test_smoothing_across_slices_is_independent_of_the_batch_size(tmp_path, monkeypatch):
    data_directory = write_phantoms(tmp_path / "data", 2, (24, 24, 12), (2, 2, 2))
    study = finish(create_study(tmp_path / "study", finish(find_dataset(data_directory))))
    model = load_model(finish(train(study, Settings("agan", steps=40))).model_directory)
    scan = study.read_scan(study.training_cases[0])
    expected = probabilities.predict_foreground_maps(model, scan, [1]).astype(int)
    assert np.abs(expected[2] - expected[:2].mean(0)).max() > 2  # smoothing is in effect
    monkeypatch.setattr(probabilities, "MAX_BATCH_PIXEL_COUNT", 5 * 24 * 24)
    assert np.abs(probabilities.predict_foreground_maps(model, scan, [1]) - expected).max() <= 2

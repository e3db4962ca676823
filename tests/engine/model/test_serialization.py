import json

import pytest
import torch

from cogan.errors import CoganError
from cogan.methods.recipes import FAST_RECIPES
from cogan.model.postprocessing_steps import KEEP_LARGEST_COMPONENTS, PostprocessingStep
from cogan.model.serialization import load_model, save_model
from cogan.study.split import TrainingSplit
from cogan.tasks import finish
from cogan.training.builders import build_model


@pytest.fixture
def model(study):
    return finish(build_model(TrainingSplit.from_study(study), "agan", FAST_RECIPES["agan"], 0))


def test_load_model_restores_everything_that_save_model_wrote(model, tmp_path):
    model.postprocessing_steps = (PostprocessingStep(KEEP_LARGEST_COMPONENTS, (1,), {"count": 2}),)
    save_model(model, tmp_path / "model")
    loaded = load_model(tmp_path / "model", "cpu")
    for name in ("method_name", "structures", "plan", "member_specs", "postprocessing_steps"):
        assert getattr(loaded, name) == getattr(model, name), name
    torch.testing.assert_close(loaded.state_dict(), model.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("old_text", "new_text", "expected_message"),
    [
        ('"format": 3', '"format": 99', "format 99.*Update napari-cogan"),
        ('"encoder": "plain"', '"encoder": "vgg19"', "encoder must be one of"),
        ('"kernel_size": 5', '"kernel_size": 3', "is damaged"),
    ],
)
def test_load_model_names_the_cause_of_a_bad_description(
    model, tmp_path, old_text, new_text, expected_message
):
    save_model(model, tmp_path / "model")
    path = tmp_path / "model" / "model.json"
    path.write_text(json.dumps(json.loads(path.read_text())).replace(old_text, new_text))
    with pytest.raises(CoganError, match=expected_message):
        load_model(tmp_path / "model")

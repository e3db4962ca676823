import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

# Before napari or the product is imported, so that no test touches the user's own directories.
SCRATCH = tempfile.TemporaryDirectory(prefix="cogan-tests-")
for variable in ("XDG_CONFIG_HOME", "COGAN_HOME", "COGAN_CACHE"):
    os.environ[variable] = str(Path(SCRATCH.name, variable))
os.environ["NAPARI_CONFIG"] = str(Path(SCRATCH.name, "napari.yaml"))

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def phantoms(tmp_path_factory):
    from cogan.io.phantoms import write_phantoms

    return write_phantoms(tmp_path_factory.mktemp("data") / "phantoms", 6, (40, 48, 10))


@pytest.fixture
def study(phantoms, tmp_path):
    from helpers import create_sampled_study

    return create_sampled_study(phantoms, tmp_path / "study")


@pytest.fixture(scope="session")
def trained_directory(phantoms, tmp_path_factory):
    from helpers import create_sampled_study

    from cogan.inference.batch import segment_study
    from cogan.tasks import finish
    from cogan.training.loop import train
    from cogan.training.settings import Settings

    study = create_sampled_study(phantoms, tmp_path_factory.mktemp("trained") / "study")
    finish(segment_study(study, finish(train(study, Settings("agan", steps=160)))))
    return study.directory


@pytest.fixture
def trained(trained_directory, tmp_path):
    """A private copy of a study with one finished run."""
    import shutil

    from cogan.study.study import Study

    return Study(shutil.copytree(trained_directory, tmp_path / "trained"))


@pytest.fixture(scope="session")
def model_directory(trained_directory):
    return trained_directory / "runs" / "0001" / "model"


@pytest.fixture(scope="session")
def imagenet():
    """The path of the default encoder's weights: ImageNet's, or generated ones with no network."""
    from helpers import generate_encoder_weights
    from huggingface_hub.errors import OfflineModeIsEnabled
    from huggingface_hub.utils import httpx

    from cogan.nets import imagenet
    from cogan.tasks import finish

    weights_spec = imagenet.RESNET18_WEIGHTS
    try:
        finish(imagenet.load_imagenet_weights(weights_spec))
    except imagenet.WeightsError as error:
        offline_errors = (OfflineModeIsEnabled, httpx.ConnectError, httpx.ConnectTimeout)
        if not isinstance(error.__cause__, offline_errors):
            raise
        weights = generate_encoder_weights("resnet18", stage_count=None)
        object.__setattr__(weights_spec, "sha256", imagenet.compute_checksum(weights))
        imagenet.write_imagenet_weights(weights, weights_spec.cache_path)
    return weights_spec.cache_path


@pytest.fixture
def set_hub_endpoint(tmp_path, monkeypatch):
    """Empty both weight caches and remove the retry delay. Return a setter for the hub's URL."""
    from huggingface_hub import constants

    monkeypatch.setenv("COGAN_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("HF_TOKEN", "hf_test")
    monkeypatch.setattr("cogan.nets.hub.RETRY_DELAY_SECONDS", 0)
    # huggingface_hub reads these environment variables once, on import.
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    template = constants.HUGGINGFACE_CO_URL_TEMPLATE.removeprefix(constants.ENDPOINT)
    return lambda url: monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", url + template)


@pytest.fixture(scope="session")
def real_data():
    directory = Path(__file__).parents[2] / "shared" / "data"
    if not directory.is_dir():
        pytest.skip("the real data sets are not beside the checkout")
    return directory

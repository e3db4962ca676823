import os
import subprocess
import sys
from dataclasses import replace
from hashlib import sha256

import numpy as np
import pytest
from helpers import serve_bytes
from safetensors.numpy import save

from cogan.errors import CoganError
from cogan.io.download import Archive, download_msd_task
from cogan.nets.imagenet import FAST_VGG16_WEIGHTS, WeightsError, load_imagenet_weights
from cogan.tasks import finish

EXPECTED_TENSORS = {
    "features.0.weight": np.arange(250_000, dtype=np.float32).reshape(500, 500),
    "features.2.weight": -np.arange(250_000, dtype=np.float32),
}
# The unused tensor is stored between the other two.
FILE_CONTENT = save({**EXPECTED_TENSORS, "features.19.weight": np.ones(500_000, np.float32)})
CHECKSUM = sha256(b"".join(tensor.tobytes() for tensor in EXPECTED_TENSORS.values())).hexdigest()
WEIGHTS_SPEC = replace(FAST_VGG16_WEIGHTS, sha256=CHECKSUM)


def assert_expected_tensors(weights):
    np.testing.assert_equal(weights, EXPECTED_TENSORS)


def load_weights_in_subprocess(directory, **variables):
    """huggingface_hub reads its environment variables on import, so this needs a new process."""
    script = (
        "from dataclasses import replace; from cogan.tasks import finish;"
        "from cogan.nets.imagenet import FAST_VGG16_WEIGHTS, load_imagenet_weights;"
        f"finish(load_imagenet_weights(replace(FAST_VGG16_WEIGHTS, sha256='{CHECKSUM}')))"
    )
    environment = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
    environment |= {"HF_HOME": str(directory), "COGAN_CACHE": str(directory), **variables}
    return subprocess.run(
        [sys.executable, "-c", script], env=environment, capture_output=True, text=True
    )


def test_load_imagenet_weights_downloads_only_the_selected_tensors_once(set_hub_endpoint):
    with serve_bytes(FILE_CONTENT) as (url, response_sizes):
        set_hub_endpoint(url)
        for _ in range(2):
            assert_expected_tensors(finish(load_imagenet_weights(WEIGHTS_SPEC)))
    assert 2_000_000 < sum(response_sizes) < 2_001_000


def test_load_imagenet_weights_reports_the_size_before_requesting_tensors(set_hub_endpoint):
    with serve_bytes(FILE_CONTENT) as (url, response_sizes):
        set_hub_endpoint(url)
        assert any("(2 MB)" in event.stage for event in load_imagenet_weights(WEIGHTS_SPEC))
    assert sum(response_sizes) < 1000


def test_load_imagenet_weights_retries_each_request_after_a_503(set_hub_endpoint):
    with serve_bytes(FILE_CONTENT, faults=[503, 503, None] * 4) as (url, _):
        set_hub_endpoint(url)
        assert_expected_tensors(finish(load_imagenet_weights(WEIGHTS_SPEC)))


@pytest.mark.parametrize(
    ("content", "faults", "expected_message"),
    [
        (FILE_CONTENT, [503] * 10, "503"),
        (FILE_CONTENT, [404], "404"),
        (FILE_CONTENT, [None, "disconnect"], "connection was interrupted"),
        (FILE_CONTENT, [None, None, "disconnect"], "connection was interrupted"),
        (FILE_CONTENT, [None, None, "truncate"], "connection was interrupted"),
        (FILE_CONTENT, ["ignore_range"], "ignored the Range header"),
        (FILE_CONTENT[:-1] + b"\0", [], "is not VGG16"),
    ],
    ids=["503", "404", "header", "disconnect", "truncate", "ignore_range", "checksum"],
)
def test_load_imagenet_weights_reports_the_cause_and_caches_nothing(
    set_hub_endpoint, content, faults, expected_message
):
    with serve_bytes(content, faults) as (url, _):
        set_hub_endpoint(url)
        with pytest.raises(WeightsError, match=f"(?s){expected_message}.*napari-cogan weights"):
            finish(load_imagenet_weights(WEIGHTS_SPEC))
    assert not WEIGHTS_SPEC.cache_path.exists()


def test_load_imagenet_weights_with_no_network_fails_without_retry_and_accepts_a_file(
    set_hub_endpoint, tmp_path, monkeypatch
):
    with serve_bytes(b"") as (url, _):
        set_hub_endpoint(url)
    monkeypatch.setattr("cogan.nets.hub.RETRY_DELAY_SECONDS", -1)  # a retry raises ValueError
    with pytest.raises(WeightsError, match=r"refused.*napari-cogan weights"):
        finish(load_imagenet_weights(WEIGHTS_SPEC))
    (local_path := tmp_path / "model.safetensors").write_bytes(FILE_CONTENT)
    assert_expected_tensors(finish(load_imagenet_weights(WEIGHTS_SPEC, local_path)))
    assert_expected_tensors(finish(load_imagenet_weights(WEIGHTS_SPEC)))


def test_load_imagenet_weights_reads_the_cache_of_release_0_1(set_hub_endpoint, tmp_path):
    (tmp_path / "cache").mkdir()
    (tmp_path / "cache" / "vgg16-blocks-1-3.safetensors").write_bytes(save(EXPECTED_TENSORS))
    with serve_bytes(b"") as (url, response_sizes):
        set_hub_endpoint(url)
        assert_expected_tensors(finish(load_imagenet_weights(WEIGHTS_SPEC)))
    assert not response_sizes


@pytest.mark.slow
def test_load_imagenet_weights_uses_hf_endpoint_and_hf_token_and_sends_no_telemetry(tmp_path):
    with serve_bytes(FILE_CONTENT, requests=(requests := [])) as (url, _):
        result = load_weights_in_subprocess(tmp_path, HF_ENDPOINT=url, HF_TOKEN="hf_test")
    assert result.returncode == 0, result.stderr
    expected_path = f"/timm/vgg16.tv_in1k/resolve/{FAST_VGG16_WEIGHTS.revision}/model.safetensors"
    assert {path for path, _ in requests} == {expected_path}
    assert {headers["Authorization"] for _, headers in requests} == {"Bearer hf_test"}
    assert not any("torch" in headers["User-Agent"] for _, headers in requests)


@pytest.mark.slow
def test_load_imagenet_weights_with_hf_hub_offline_reads_only_hf_home(tmp_path):
    snapshot_directory = (
        tmp_path / "hub/models--timm--vgg16.tv_in1k/snapshots" / FAST_VGG16_WEIGHTS.revision
    )
    with serve_bytes(FILE_CONTENT) as (url, response_sizes):
        uncached = load_weights_in_subprocess(tmp_path, HF_ENDPOINT=url, HF_HUB_OFFLINE="1")
        snapshot_directory.mkdir(parents=True)
        (snapshot_directory / "model.safetensors").write_bytes(FILE_CONTENT)
        cached = load_weights_in_subprocess(tmp_path, HF_ENDPOINT=url, HF_HUB_OFFLINE="1")
    assert "HF_HUB_OFFLINE" in uncached.stderr.splitlines()[-1]
    assert "napari-cogan weights" in uncached.stderr
    assert cached.returncode == 0, cached.stderr
    assert not response_sizes


def test_download_task_reports_the_size_and_an_interrupted_connection(tmp_path):
    events = []
    with (
        serve_bytes(bytes(3_000_000), faults=["disconnect"]) as (url, _),
        pytest.raises(CoganError, match="connection was interrupted"),
    ):
        finish(download_msd_task(Archive("Task00", url, "0" * 32), tmp_path), events.append)
    assert (events[0].stage, events[0].fraction) == ("Downloading Task00 (3 MB)", 0)
    assert not any(tmp_path.iterdir())


def test_load_imagenet_weights_rejects_a_file_of_other_weights(tmp_path):
    (path := tmp_path / "weights.safetensors").write_bytes(FILE_CONTENT)
    with pytest.raises(WeightsError, match="is not ResNet18"):
        finish(load_imagenet_weights(local_path=path))

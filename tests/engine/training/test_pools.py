import pytest
from helpers import read_weight_bytes

from cogan.errors import CoganError
from cogan.tasks import finish
from cogan.training import pools
from cogan.training.loop import train
from cogan.training.settings import Settings

SETTINGS = Settings("unet", steps=3)


def test_memory_mapped_pool_trains_to_the_same_weights(study, monkeypatch):
    expected = read_weight_bytes(finish(train(study, SETTINGS)))
    monkeypatch.setattr(pools, "MAX_POOL_BYTES", 1)
    run = finish(train(study, SETTINGS))
    assert (len(run.read_record().label_ids), read_weight_bytes(run)) == (24, expected)


def test_build_labelled_pool_reports_insufficient_disk_space(study, monkeypatch):
    disk_usage = pools.shutil.disk_usage(study.directory)._replace(free=1000)
    monkeypatch.setattr(pools, "MAX_POOL_BYTES", 1)
    monkeypatch.setattr(pools.shutil, "disk_usage", lambda _: disk_usage)
    with pytest.raises(CoganError, match="24 labelled slices need"):
        finish(train(study, SETTINGS))

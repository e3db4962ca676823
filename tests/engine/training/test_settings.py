import pytest

from cogan.errors import CoganError
from cogan.training.settings import Settings


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"method": "agan", "encoder": "resnet50"}, "AGAN has no ImageNet encoder"),
        ({"method": "co-training", "intersection": False}, "no intersection"),
        ({"schedule": 0.5}, "for the paper recipe"),
        ({"recipe": "slow"}, "recipe must be one of fast, paper, got 'slow'"),
    ],
)
def test_settings_reject_an_option_without_effect(options, expected_message):
    with pytest.raises(CoganError, match=expected_message):
        Settings(**options)

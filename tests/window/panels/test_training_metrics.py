import pytest

from napari_cogan.panels.training_metrics import format_discriminator_scores


@pytest.mark.parametrize(
    ("metrics", "expected"),
    [
        ({"G1": 0.9}, ""),
        ({"G1": 0.9, "Discriminator": 0.456}, "The discriminator's score: 0.46"),
        ({"Score of G2": 0.5, "Score of G1": 0.25}, "The discriminator's scores: G1 0.25, G2 0.50"),
    ],
)
def test_format_discriminator_scores_reads_the_stored_keys(metrics, expected):
    assert format_discriminator_scores(metrics) == expected

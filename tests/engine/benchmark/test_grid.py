import pytest

from cogan.benchmark.grid import Grid
from cogan.errors import CoganError


def test_list_trials_has_no_duplicates_and_clips_unlabelled_counts(study):
    grid = Grid("hippocampus", recipes=["paper", "fast"], unlabelled=[5, 10**6, 10**7])
    trials = grid.list_trials(study, 0)
    paper_trials = [(trial.title, trial.unlabelled) for trial in trials if trial.recipe == "paper"]
    assert paper_trials[:5] == [
        ("Supervised", 0),
        ("Supervised, ResNet50", 0),
        ("Supervised, DenseNet121", 0),
        ("Diff-CoGAN", 5),
        ("Diff-CoGAN", 16),
    ]
    assert (
        len(paper_trials) == len(set(paper_trials)) == len(trials) / 2 == 3 + 5 * 2
    )  # encoders + methods × unlabelled counts


def test_list_trials_adds_the_pretraining_trial_first(study):
    trials = Grid(methods=["semi-gan-g1"], recipes=["paper"]).list_trials(study, 0)
    assert [trial.method for trial in trials] == ["supervised", "semi-gan-g1"]


@pytest.mark.parametrize(
    ("name", "value"),
    [("protocol", "liver"), ("labelled", -5), ("seeds", []), ("seeds", [-1]), ("unlabelled", [-1])],
)
def test_grid_names_the_invalid_parameter(name, value):
    with pytest.raises(CoganError, match=f"^{name} must be"):
        Grid(**{name: value})

import numpy as np
import pytest

from cogan.assist.label_issues import find_label_issues
from cogan.model.serialization import load_model
from cogan.tasks import finish


@pytest.mark.slow
def test_find_label_issues_ranks_erased_label_first(trained):
    labels = trained.read_plane_labels()
    key = max(labels, key=lambda key: trained.labels.read_mask(labels[key]).sum())
    trained.labels.confirm({key: np.zeros((48, 40), np.uint8)})
    model = load_model(trained.directory / "runs" / "0001" / "model")
    issues = finish(find_label_issues(trained, model))
    assert (issues[0].key, issues[0].reason) == (key, "may lack a part")
    assert len(issues) <= 3

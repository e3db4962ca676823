import os

import pytest

from cogan.errors import CoganError
from cogan.evaluation.pseudonyms import assign_pseudonyms


def test_assign_pseudonyms_is_stable_and_unrelated_to_name_order(tmp_path):
    names, key_path = ["=a", "'=a", "007", "Müller", *map(str, range(30))], tmp_path / "key.csv"
    first = assign_pseudonyms(names, key_path)
    second = assign_pseudonyms(["new", *names], key_path)
    assert second == first | {"new": "P0035"}
    assert len(set(second.values())) == 35
    assert first != assign_pseudonyms(names, tmp_path / "other.csv")
    assert os.name == "nt" or not key_path.stat().st_mode & 0o077


@pytest.mark.parametrize("content", ["", "case,dice\na,1\n"])
def test_assign_pseudonyms_never_replaces_another_file(tmp_path, content):
    (path := tmp_path / "scores.csv").write_text(content)
    with pytest.raises(CoganError, match="not a pseudonym key"):
        assign_pseudonyms(["a"], path)
    assert path.read_text() == content

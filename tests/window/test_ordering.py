import numpy as np
import pytest

from napari_cogan.reviewing.ordering import PriorityOrder


@pytest.mark.parametrize("seed", range(5))
def test_sort_names_lets_next_visit_each_case_once_while_keys_change(seed):
    rng, order, names = np.random.default_rng(seed), PriorityOrder(), list("abcdefghij")
    visited = [str(rng.choice(names))]
    for _ in names[1:]:
        keys = dict(zip(names, rng.random(len(names)), strict=True))
        rows = order.sort_names(names, keys.get, visited[-1])
        assert rows == visited + sorted(set(names) - set(visited), key=keys.get)
        visited.append(rows[len(visited)])
    assert order.sort_names(names, keys.get, visited[2]) == visited


def test_sort_names_keeps_the_rows_above_a_clicked_case():
    order = PriorityOrder(starts_at_open_case=False)
    assert order.sort_names("edcba", ord, "c") == list("abcde")
    assert order.sort_names("edcba", lambda name: -ord(name), "c") == list("abced")

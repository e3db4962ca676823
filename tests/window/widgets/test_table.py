import math

import pytest

from napari_cogan.widgets.table import Table

pytestmark = pytest.mark.slow
DICE_BY_CASE = {"a": math.nan, "b": 10.0, "c": None, "d": 9.0, "e": 0.5}


@pytest.mark.parametrize(
    ("is_descending", "expected"),
    [(False, "edbac"), (True, "bdeac")],
)
def test_set_rows_keeps_a_numeric_sort_with_blanks_last(qtbot, is_descending, expected):
    qtbot.addWidget(table := Table({"case": "Patient", "dice": "Dice", "absent": "Absent"}))
    rows = [{"case": name, "dice": dice} for name, dice in DICE_BY_CASE.items()]
    table.set_rows(rows)
    assert table.rows == rows
    table.sort_by_key("dice", is_descending)
    table.set_rows(rows)
    assert "".join(row["case"] for row in table.rows) == expected
    assert [table.model().index(index, 1).data() for index in (1, 3, 4)] == ["9.00", "–", ""]
    assert [table.isColumnHidden(column) for column in range(3)] == [False, False, True]
    table.select_case("d")
    with qtbot.waitSignal(table.row_activated) as signal:
        table.activated.emit(table.currentIndex())
    assert signal.args == [rows[3]]


def test_update_rows_keeps_the_order_and_drops_a_contradicted_indicator(qtbot):
    qtbot.addWidget(table := Table({"case": "Patient", "dice": "Dice"}))
    table.set_rows([{"case": "a", "dice": 0.9}, {"case": "b", "dice": 0.5}])
    table.sort_by_key("dice")
    for dice, expected_key in ((0.8, "dice"), (0.1, None)):
        table.update_rows([{"case": "a", "dice": dice}, {"case": "b", "dice": 0.5}])
        assert ([row["case"] for row in table.rows], table.sort_key) == (["b", "a"], expected_key)

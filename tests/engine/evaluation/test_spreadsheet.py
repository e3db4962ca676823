import csv
import math

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl.utils.escape import unescape

from cogan.errors import CoganError
from cogan.evaluation.spreadsheet import escape_formula, unescape_formula, write_table

FORMULAS = ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "\t=1"]
TEXTS = ["007", "1e5", "{=1}", 'a,"b"\nc', "Müller 肝", "bell\a\0", "mailto:a", "<r>a & b</r>"]


def test_write_table_keeps_text_and_numbers_in_xlsx(tmp_path):
    texts = FORMULAS + TEXTS
    rows = [{"=name": text, "size": 1.25e-7, "unknown": math.nan} for text in texts]
    write_table(rows, tmp_path / "table.xlsx")
    header, *lines = openpyxl.load_workbook(tmp_path / "table.xlsx").active
    assert (header[0].value, header[0].data_type) == ("=name", "s")
    assert [unescape(line[0].value) for line in lines] == texts
    assert {(a.data_type, b.value, c.value) for a, b, c in lines} == {("s", 1.25e-7, None)}


def test_write_table_escapes_formulas_and_quotes_text_in_csv(tmp_path):
    path = tmp_path / "table.csv"
    write_table([{"=name": t, "size": -1.5, "unknown": math.nan} for t in FORMULAS + TEXTS], path)
    assert path.read_bytes().startswith(b'\xef\xbb\xbf"\'=name"')
    with path.open(newline="", encoding="utf-8-sig") as file:
        _, *lines = csv.reader(file, quoting=csv.QUOTE_STRINGS)
    assert lines == [[text, -1.5, None] for text in [f"'{f}" for f in FORMULAS] + TEXTS]


def test_write_table_rejects_another_suffix(tmp_path):
    with pytest.raises(CoganError, match="must end in"):
        write_table([{"a": 1}], tmp_path / "scan.nii")


@given(st.text("'= a", max_size=4))
def test_unescape_formula_inverts_escape_formula(text):
    assert unescape_formula(escape_formula(text)) == text

"""Tables as CSV and XLSX files that a spreadsheet opens with text as text."""

import csv
import io
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cogan.errors import CoganError
from cogan.files import write_file_atomically

TABLE_SUFFIXES = (".xlsx", ".csv")
FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")
CSV_ENCODING = "utf-8-sig"  # without the byte order mark, Excel assumes a legacy code page


def write_table(rows: Sequence[dict[str, Any]], target: Path, mode: int = 0o666) -> None:
    """Write `rows` atomically to the .csv or .xlsx file `target`.

    The first row's keys are the columns. NaN is an empty cell. The file gets the permission bits
    `mode` less the umask.
    """
    check_suffix(target, TABLE_SUFFIXES)
    columns = list(rows[0]) if rows else []
    lines: list[list[Any]] = [
        columns,
        *([_normalize_cell(row[column]) for column in columns] for row in rows),
    ]
    encode = _encode_csv if target.suffix.lower() == ".csv" else _encode_xlsx
    with write_file_atomically(target) as temporary_path:
        temporary_path.touch(mode)
        temporary_path.write_bytes(encode(lines))


def check_suffix(target: Path, suffixes: Sequence[str]) -> None:
    """Raise CoganError unless `target` has one of the lowercase `suffixes`."""
    if target.suffix.lower() not in suffixes:
        raise CoganError(f"The file name must end in {' or '.join(suffixes)}, got {target.name}.")


def escape_formula(text: str) -> str:
    """Prefix an apostrophe to `text` if a spreadsheet would evaluate it in a CSV file."""
    return f"'{text}" if text.lstrip("' \n").startswith(FORMULA_PREFIXES) else text


def unescape_formula(text: str) -> str:
    """Return the text that `escape_formula` turned into `text`."""
    return text[1:] if escape_formula(text[1:]) == text else text


def _normalize_cell(value: Any) -> str | float | None:
    if isinstance(value, float):
        return float(f"{value:.10g}") if math.isfinite(value) else None
    return None if value == "" else value


def _encode_csv(lines: Sequence[Sequence[Any]]) -> bytes:
    buffer = io.StringIO()
    csv.writer(buffer, quoting=csv.QUOTE_STRINGS).writerows(
        [escape_formula(cell) if isinstance(cell, str) else cell for cell in line] for line in lines
    )
    return buffer.getvalue().encode(CSV_ENCODING)


def _encode_xlsx(lines: Sequence[Sequence[Any]]) -> bytes:
    import xlsxwriter

    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"in_memory": True}) as workbook:
        sheet, text_format = workbook.add_worksheet(), workbook.add_format({"num_format": "@"})
        for row_index, line in enumerate(lines):
            for column_index, cell in enumerate(line):
                if isinstance(cell, str):
                    sheet.write_string(row_index, column_index, cell, text_format)
                elif cell is not None:
                    sheet.write_number(row_index, column_index, cell)
        sheet.set_row(0, None, workbook.add_format({"bold": True}))
        sheet.freeze_panes(1, 1)
        sheet.autofit(max_width=350)
    return buffer.getvalue()

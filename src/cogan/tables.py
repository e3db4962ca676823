"""Reading tables of text as spreadsheet programs save them."""

import csv
import io
from collections.abc import Collection, Mapping
from pathlib import Path

from cogan.errors import CoganError
from cogan.files import read_text

DELIMITERS = ",;\t|"


def read_table(path: Path, headings: Mapping[str, Collection[str]]) -> list[dict[str, str]]:
    """Return the nonempty rows of the CSV file `path` below its header, as a cell per column.

    `headings` maps each required column to the lowercase headings that it may have, in order of
    preference. The header is the first row that has them all, with any of `DELIMITERS`.
    """
    text = read_text(path)
    for delimiter in DELIMITERS:
        rows = csv.reader(
            io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True
        )
        indices = None
        try:
            if indices := next(filter(None, (_find_columns(row, headings) for row in rows)), None):
                return [
                    {column: "".join(row[index : index + 1]) for column, index in indices.items()}
                    for row in rows
                    if "".join(row).strip()
                ]
        except csv.Error as error:
            if indices:
                raise CoganError(
                    f"{path} cannot be read at line {rows.line_num}: {error}. Check its quotes."
                ) from error
    raise CoganError(f"{path} has no row with the headings {' and '.join(headings)}. Add one.")


def _find_columns(row: list[str], headings: Mapping[str, Collection[str]]) -> dict[str, int] | None:
    cells = ["".join(filter(str.isalnum, cell.casefold())) for cell in row]
    indices = {
        column: cells.index(matches[0])
        for column, alternatives in headings.items()
        if (matches := [heading for heading in alternatives if heading in cells])
    }
    return indices if len(indices) == len(headings) else None

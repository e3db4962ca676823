"""Running the command line, and reading what it writes."""

import csv
import hashlib

from napari_cogan.cli import main


def run_cli(*argv):
    return main([str(argument) for argument in argv])


def read_csv_rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def hash_files(directory):
    paths = (path for path in directory.rglob("*") if path.is_file())
    return {path: hashlib.md5(path.read_bytes()).digest() for path in paths}

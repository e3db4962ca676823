import json
import shutil
import sqlite3
from contextlib import closing

import pytest
from cases import FORMAT_1_DIRECTORY, create_test_study

from cogan.errors import CoganError
from cogan.study.export import export_dataset
from cogan.study.study import Study
from cogan.tasks import finish


@pytest.mark.parametrize("name", ["Background", "ignore"])
def test_migrate_database_renames_reserved_structures(tmp_path, name):
    with pytest.raises(CoganError, match=f"'{name.lower()}' is reserved"):
        create_test_study(tmp_path, {"a": 0}, structures=[name])
    directory = shutil.copytree(FORMAT_1_DIRECTORY, tmp_path / "1") / "study"
    with closing(sqlite3.connect(directory / "study.sqlite")) as connection, connection:
        value = json.dumps([{"value": 1, "name": name}])
        connection.execute("UPDATE settings SET value = ? WHERE key = 'structures'", (value,))
    exported = finish(export_dataset(Study(directory), tmp_path / "task", "nnunet"))
    labels = json.loads((exported / "dataset.json").read_text())["labels"]
    assert labels == {"background": 0, f"{name} structure": 1, "ignore": 2}

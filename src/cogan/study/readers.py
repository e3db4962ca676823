"""The name that this user's edits and approvals carry."""

import getpass
from contextlib import suppress

from cogan.errors import CoganError
from cogan.files import get_cache_directory, read_json, write_json

FILE_NAME = "reader.json"


def get_reader_name() -> str:
    """Return the name from `set_reader_name`, or else the login name."""
    with suppress(OSError, ValueError, KeyError):
        return read_json(get_cache_directory() / FILE_NAME)["name"]
    return getpass.getuser()


def set_reader_name(name: str) -> None:
    """Store `name` for all of this user's studies."""
    if not name.strip():
        raise CoganError("The reader's name cannot be empty.")
    write_json(get_cache_directory() / FILE_NAME, {"name": name.strip()}, mode=0o600)

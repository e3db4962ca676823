"""The list of recently opened studies."""

import contextlib
from pathlib import Path

from cogan.files import get_cache_directory, read_json, write_json
from cogan.study.study import Study, is_study

MAX_RECENT_STUDY_COUNT = 20


def list_recent_studies() -> dict[Path, Path]:
    """Map the directory of each recent study to the root of its images, newest first."""
    try:
        entries = read_json(get_cache_directory() / "recent.json")
    except OSError, ValueError:
        return {}
    return {
        Path(directory): Path(root)
        for directory, root in entries.items()
        if is_study(Path(directory))
    }


def add_recent_study(study: Study) -> None:
    """Move `study` to the front of the list. A failed write is ignored."""
    newest = {study.directory: study.dataset.root}
    entries = list((newest | list_recent_studies() | newest).items())[:MAX_RECENT_STUDY_COUNT]
    with contextlib.suppress(OSError):  # the list is only a convenience
        roots = {str(directory): str(root) for directory, root in entries}
        write_json(get_cache_directory() / "recent.json", roots, mode=0o600)

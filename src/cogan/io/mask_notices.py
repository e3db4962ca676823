"""Telling the user about each mask that was read other than literally."""

from collections import defaultdict
from collections.abc import Callable, Collection
from contextvars import ContextVar
from pathlib import Path

from cogan.tasks import Problem, Task, format_truncated_list, process_items

_notices: ContextVar[list[tuple[Path, str]]] = ContextVar("mask_notices")


def record_notice(path: Path, text: str) -> None:
    """Record the sentence `text` about the mask at `path`, if `process_masks` is reading it."""
    _notices.get([]).append((path, text))


def process_masks[Item, T](
    stage: str, items: Collection[Item], process_item: Callable[[Item], T]
) -> Task[list[T]]:
    """Run `process_items`, then yield each distinct notice once, with the names of its files."""
    paths_by_text: dict[str, dict[Path, None]] = defaultdict(dict)

    def process_and_record(item: Item) -> T:
        notices: list[tuple[Path, str]] = []
        with _notices.set(notices):
            result = process_item(item)
        for path, text in notices:
            paths_by_text[text][path] = None
        return result

    results = yield from process_items(stage, items, process_and_record)
    for text, paths in paths_by_text.items():
        names = format_truncated_list(f"{path.parent.name}/{path.name}" for path in paths)
        yield Problem(f"{names}: {text}", is_failure=False)
    return results

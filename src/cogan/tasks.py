"""Long-running work as generators of events, which the window and the command line display."""

import os
from collections.abc import Callable, Collection, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from cogan.errors import CoganError

MAX_WORKER_COUNT = 4  # each worker may hold a whole volume


@dataclass(frozen=True)
class Progress:
    """The completed `fraction`, from 0 to 1, of the stage named `stage`."""

    stage: str
    fraction: float


@dataclass(frozen=True)
class SectionStart(Progress):
    """The start of a section of a long task. Its own stages follow."""


@dataclass(frozen=True)
class Problem:
    """A non-fatal error, such as one unreadable input. The task continues."""

    message: str
    is_failure: bool = True  # False for a notice that affects no result


@dataclass(frozen=True)
class FilesExcluded(Problem):
    """The input files `paths` are neither scans nor masks. `message` names them and the cause.

    Set `is_failure` for an unreadable file, and leave it for one that is skipped by design.
    """

    is_failure: bool = False
    paths: tuple[Path, ...] = field(kw_only=True)


type Event = Progress | Problem
type Task[T] = Generator[Event, None, T]


def finish[T](task: Task[T], on_event: Callable[[Event], object] | None = None) -> T:
    """Run `task` to completion, pass each event to `on_event`, and return the task's result."""
    while True:
        try:
            event = next(task)
        except StopIteration as stop:
            return stop.value
        if on_event:
            on_event(event)


def observe_task[T](task: Task[T], on_event: Callable[[Event], object]) -> Task[T]:
    """Yield the events of `task` after passing each to `on_event`, and return its result."""
    with closing(task):
        while True:
            try:
                event = next(task)
            except StopIteration as stop:
                return stop.value
            on_event(event)
            yield event


def process_items[Item, T](
    stage: str, items: Collection[Item], process_item: Callable[[Item], T]
) -> Task[list[T]]:
    """Return the results of `process_item` on `items`, yielding the progress of `stage`.

    An item that raises CoganError yields a `Problem`, and has no result.
    """
    results = []
    for index, item in enumerate(items):
        yield Progress(stage, index / len(items))
        try:
            results.append(process_item(item))
        except CoganError as error:
            yield Problem(str(error))
    yield Progress(stage, 1.0)
    return results


def process_items_in_parallel[Item, T](
    stage: str, items: Collection[Item], process_item: Callable[[Item], T]
) -> Task[list[T]]:
    """Run `process_items` on several threads. Results and problems keep the order of `items`."""
    executor = ThreadPoolExecutor(min(os.process_cpu_count() or 1, MAX_WORKER_COUNT))
    try:
        futures = [executor.submit(process_item, item) for item in items]
        return (yield from process_items(stage, futures, Future.result))
    finally:
        executor.shutdown(cancel_futures=True)


def format_truncated_list(names: Iterable[str], max_count: int = 3) -> str:
    """Join the first `max_count` of `names`, as in "a, b, c and 2 more"."""
    all_names = list(names)
    remainder = f" and {len(all_names) - max_count} more" if len(all_names) > max_count else ""
    return ", ".join(all_names[:max_count]) + remainder

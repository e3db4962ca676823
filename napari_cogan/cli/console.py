"""Progress bars, warnings and tables in a terminal."""

import os
import sys
from collections.abc import Sequence
from typing import Any

from tqdm import tqdm

from cogan.tasks import Event, Problem, SectionStart, Task, finish
from cogan.training.settings import TrainingProgress


class Console:
    """The terminal output of one command. Any entry in `errors` makes its exit status 1."""

    def __init__(self) -> None:
        self.errors: set[str] = set()
        self._progress_bar: tqdm | None = None
        self._stage = ""

    def run_task[T](self, task: Task[T]) -> T:
        """Run `task` with a progress bar for each stage, and return its result."""
        try:
            return finish(task, self._print_event)
        finally:
            self._close_progress_bar()

    def print_warning(self, message: str) -> None:
        """Print `message` to stderr, unless it has been printed as an error."""
        if message not in self.errors:
            tqdm.write(f"napari-cogan: {message}", sys.stderr)

    def print_error(self, message: str) -> None:
        """Print `message` to stderr once, and add it to `errors`."""
        self.print_warning(message)
        self.errors.add(message)

    def print_table(self, rows: Sequence[dict[str, Any]]) -> None:
        """Print `rows` in aligned columns, with the first row's keys as the header."""
        from cogan.evaluation.report import format_value

        if not rows:
            return
        lines = [list(rows[0]), *([format_value(value) for value in row.values()] for row in rows)]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        for line in lines:
            print("  ".join(map(str.ljust, line, widths, strict=False)).rstrip())

    def _print_event(self, event: Event) -> None:
        if isinstance(event, Problem):
            (self.print_error if event.is_failure else self.print_warning)(event.message)
            return
        if isinstance(event, SectionStart):
            self._close_progress_bar()
            print(event.stage, file=sys.stderr)
            return
        stage = f"Training ({event.device})" if isinstance(event, TrainingProgress) else event.stage
        if self._progress_bar is None or stage != self._stage:
            self._close_progress_bar()
            self._stage = stage
            self._progress_bar = tqdm(
                desc=stage,
                total=1.0,
                bar_format="{desc} {percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}",
                delay=0.3,
                disable=os.environ.get("RANK", "0") != "0",
                miniters=0,
                mininterval=0.2 if sys.stderr.isatty() else 5,
            )
        if isinstance(event, TrainingProgress):
            metrics = {name: f"{value:.2f}" for name, value in event.metrics.items()}
            self._progress_bar.set_postfix(metrics, refresh=False)
        self._progress_bar.update(max(event.fraction - self._progress_bar.n, 0))

    def _close_progress_bar(self) -> None:
        if self._progress_bar is not None:
            self._progress_bar.close()
        self._progress_bar = None

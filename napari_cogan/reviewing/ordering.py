"""The worklist's default order. It uses no Qt."""

from collections.abc import Callable, Iterable
from typing import Any


class PriorityOrder:
    """Sorts cases by keys that keep changing, so that Next neither skips nor repeats a case.

    The cases up to the last row that has been open are frozen. Only those after it are sorted.
    """

    def __init__(self, starts_at_open_case: bool = True) -> None:
        """With `starts_at_open_case`, the case that is open first becomes the first row."""
        self._starts_at_open_case = starts_at_open_case
        self._names: list[str] = []
        self._frozen_count = 0

    def sort_names(
        self, names: Iterable[str], get_key: Callable[[str], Any], open_name: str | None
    ) -> list[str]:
        """Return `names` in their new order. `open_name` keeps the index at which it was listed."""
        if open_name and self._starts_at_open_case and not self._frozen_count:
            self._names = [open_name]
        if open_name and open_name in self._names:
            self._frozen_count = max(self._frozen_count, self._names.index(open_name) + 1)
        frozen = dict.fromkeys(self._names[: self._frozen_count])
        self._names = [*frozen, *sorted((n for n in names if n not in frozen), key=get_key)]
        return self._names

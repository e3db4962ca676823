"""Explicit mappings between stored JSON keys and Python attributes.

Renaming an attribute changes only its entry in a schema, and never a saved file.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any


def _convert_to_tuple(value: Any) -> Any:
    return tuple(value) if isinstance(value, list) else value


@dataclass(frozen=True)
class Field:
    """An attribute, with its conversions to and from a JSON value. Lists load as tuples."""

    attribute: str
    dump: Callable[[Any], Any] = lambda value: value
    load: Callable[[Any], Any] = _convert_to_tuple


class Schema[T]:
    """The stored form of a type.

    Args:
        factory: Builds the type from keyword arguments that are named as its attributes.
        fields: The attribute name or `Field` for each stored key.
    """

    def __init__(self, factory: Callable[..., T], fields: Mapping[str, str | Field]) -> None:
        self._factory = factory
        self._fields = {key: Field(f) if isinstance(f, str) else f for key, f in fields.items()}

    def dump(self, value: T) -> dict[str, Any]:
        """Return the JSON object for `value`."""
        return {key: f.dump(getattr(value, f.attribute)) for key, f in self._fields.items()}

    def load(self, stored: Mapping[str, Any]) -> T:
        """Return the value for the JSON object `stored`. A missing key takes its default."""
        fields = {key: field for key, field in self._fields.items() if key in stored}
        return self._factory(**{f.attribute: f.load(stored[key]) for key, f in fields.items()})

    def as_field(self, attribute: str) -> Field:
        """Return a field that holds one value of this type."""
        return Field(attribute, self.dump, self.load)

    def as_tuple_field(self, attribute: str) -> Field:
        """Return a field that holds a tuple of this type."""
        return Field(
            attribute,
            lambda values: [self.dump(value) for value in values],
            lambda stored: tuple(map(self.load, stored)),
        )

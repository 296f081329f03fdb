"""The space of a log's column whose values have names."""

from collections.abc import Sequence
from typing import Any

from gymnasium import spaces

from ddqn_cli.errors import UsageError


class Category(spaces.Discrete):
    """A log's column, with the words or the numbers that stand for its options."""

    def __init__(self, values: Sequence[Any]) -> None:
        super().__init__(len(values))
        self.values = list(values)

    def place(self, value: Any) -> int:
        if value not in self.values:
            raise UsageError(f"The log has no {value!r}, but only {', '.join(self.values)}.")
        return self.values.index(value)

    def __repr__(self) -> str:
        return f"Category({self.values})"

    @property
    def has_words(self) -> bool:
        return isinstance(self.values[0], str)

"""The axis of the report's interval charts."""

import math
from collections.abc import Iterable
from itertools import count
from typing import NamedTuple, Self

# page.css makes every chart wide enough for one more label than this, each of six characters.
MAX_INTERVALS = 4
MIN_STEP_EXPONENT = -3


class Axis(NamedTuple):
    """A chart axis from `first * step` to `last * step`, which always includes zero."""

    step: float
    first: int
    last: int

    @classmethod
    def from_values(cls, values: Iterable[float | None]) -> Self:
        """Return the axis with the smallest round step that covers `values` in `MAX_INTERVALS`."""
        numbers = [0.0, *(value for value in values if value is not None)]
        steps = (factor * 10.0**power for power in count(MIN_STEP_EXPONENT) for factor in (1, 2, 5))
        axes = (
            cls(step, math.floor(min(numbers) / step), math.ceil(max(numbers) / step))
            for step in steps
        )
        axis = next(axis for axis in axes if axis.last - axis.first <= MAX_INTERVALS)
        return axis if axis.first < axis.last else cls(axis.step, -1, 1)

    @property
    def ticks(self) -> list[float]:
        """The values of the tick marks."""
        return [round(self.step * index, 6) for index in range(self.first, self.last + 1)]

    def get_position(self, value: float) -> float:
        """Return the position of `value` in percent of the axis length."""
        return round(100 * (value / self.step - self.first) / (self.last - self.first), 2)

"""Options that take a number with decimals."""

import math
from typing import Any

import click


class Number(click.FloatRange):
    """Click takes `nan` to be within any range, and it then passes every limit, budgets too."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if math.isnan(number := super().convert(value, param, ctx)):
            self.fail(f"{value!r} is not a number.", param, ctx)
        return number

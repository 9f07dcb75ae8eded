"""Lets an Array be indexed, compared and computed with, as the NumPy array that it stands for."""

from collections.abc import Callable
from typing import Any

from geolane._native import Array

_ARITHMETIC = ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor"]
_OPERATORS = ["bool", "float", "getitem", "iter", "neg", "abs", "invert", "eq", "ne", "lt", "le", "gt", "ge"]
_METHODS = ["sum", "mean", "min", "max", "any", "all", "tolist"]


def _forwarded(name: str) -> Callable[..., Any]:
    def method(self: Array, *arguments: Any, **options: Any) -> Any:
        # A loop over the rows must not convert them all each time.
        if "_numpy" not in vars(self):
            vars(self)["_numpy"] = self.__array__()
            vars(self)["_numpy"].flags.writeable = False
        values = vars(self)["_numpy"]
        return float(values.item()) if name == "__float__" else getattr(values, name)(*arguments, **options)

    return method


def install() -> None:
    operators = [*_OPERATORS, *_ARITHMETIC, *(f"r{name}" for name in _ARITHMETIC)]
    for name in [*_METHODS, *(f"__{name}__" for name in operators)]:
        setattr(Array, name, _forwarded(name))

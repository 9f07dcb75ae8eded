"""A Python function for each entry of the catalogue."""

from collections.abc import Callable
from typing import Any

from geolane import _native, _values

_CONVERTERS: dict[str, Callable[[Any], Any]] = {
    "geometry": _values.geometry,
    "distance": float,
    "box": _values.box,
    "numbers": _values.numbers,
}


def _function(name: str, summary: str, parameters: list[str]) -> Callable[..., _native.Array]:
    positional = [parameter for parameter in parameters if parameter != "crs"]
    converters = [_CONVERTERS[parameter] for parameter in positional]
    signature = f"{name}({', '.join(positional)}, /, metric='auto', crs=None)"

    def bind(metric: str = "auto", crs: Any = None) -> tuple[str, str | None]:
        return metric, _values.crs(crs)

    def function(*values: Any, **options: Any) -> _native.Array:
        if len(values) < len(converters):
            raise TypeError(f"the function is called as {signature}")
        arguments = [convert(value) for convert, value in zip(converters, values, strict=False)]
        return _native.call(name, arguments, *bind(*values[len(converters) :], **options))

    function.__name__ = function.__qualname__ = bind.__qualname__ = name
    function.__module__ = "geolane"
    function.__doc__ = f"{signature}\n\nFor each row: {summary}."
    return function


FUNCTIONS = {entry[0]: _function(*entry) for entry in _native.catalogue()}

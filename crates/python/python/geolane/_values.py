"""From what Python users hold to what the native module takes. No library is imported unless its object is met."""

from typing import Any


def geometry(value: Any) -> Any:
    """Something with the Arrow PyCapsule interface."""
    if hasattr(value, "crs") and hasattr(value, "dtype") and not hasattr(value, "to_arrow"):
        import geopandas

        value = geopandas.GeoSeries(value)
    if hasattr(value, "__geo_interface__"):
        if hasattr(value, "to_arrow"):
            return value.geometry.to_arrow(geometry_encoding="WKB")
        value = [value]
    if hasattr(value, "__arrow_c_array__") or hasattr(value, "__arrow_c_stream__"):
        return value
    if isinstance(value, str | bytes) or not hasattr(value, "__len__"):
        raise TypeError(f"expected Arrow data, a GeoSeries or Shapely geometry, not {type(value).__name__}")
    import pyarrow
    import shapely

    return pyarrow.array(shapely.to_wkb(value, flavor="iso"), pyarrow.large_binary())


def numbers(value: Any) -> Any:
    import pyarrow

    if hasattr(value, "__arrow_c_stream__"):
        return pyarrow.chunked_array(value).cast(pyarrow.float64())
    return pyarrow.array(value).cast(pyarrow.float64())


def box(value: Any) -> str:
    return value if isinstance(value, str) else ",".join(repr(float(side)) for side in value)


def crs(value: Any) -> str | None:
    """A code, WKT or PROJJSON, also from a pyproj CRS."""
    if value is None:
        return None
    return str(value.to_json() if hasattr(value, "to_json") else value)

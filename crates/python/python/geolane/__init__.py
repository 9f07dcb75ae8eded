"""Fast geometry on Arrow data and files.

>>> import geolane, numpy
>>> areas = geolane.area(geolane.read("data/countries.parquet"))
>>> areas.unit, round(numpy.asarray(areas)[1] / 1e9)
('square metre', 933)
"""

from geolane import _as_numpy, _native
from geolane._catalogue import FUNCTIONS as _FUNCTIONS
from geolane._files import join, measure, read, write
from geolane._native import Array, GeolaneError, Stream

_as_numpy.install()
globals().update(_FUNCTIONS)

__version__ = _native.VERSION

__all__ = ["Array", "GeolaneError", "Stream", "join", "measure", "read", "write"]
__all__.extend(_FUNCTIONS)

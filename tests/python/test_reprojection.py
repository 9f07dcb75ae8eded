"""`--to-crs` against PROJ, for the operation that we say we use."""

import re
import struct
import warnings

import geopandas
import numpy as np
import pyproj
import pytest
import shapely
from pyproj.transformer import TransformerGroup

# A grid, and a place in its country.
GRIDS = {
    27700: (-1.5, 52.5),
    2154: (2.4, 46.6),
    25832: (9.2, 50.1),
    31467: (9.2, 50.1),
    28992: (5.4, 52.1),
    3812: (4.5, 50.7),
    2056: (8.2, 46.8),
    3067: (25.0, 62.0),
    3006: (15.0, 60.0),
    2180: (19.0, 52.0),
    5514: (15.5, 49.8),
    2157: (-8.0, 53.3),
    3035: (10.0, 52.0),
    5070: (-96.0, 38.0),
    2263: (-73.8, 40.8),
    26920: (-63.0, 45.0),
    26714: (-99.0, 38.0),
    3347: (-95.0, 55.0),
    7855: (147.0, -35.0),
    2193: (174.0, -40.0),
    6677: (139.8, 36.0),
    31983: (-45.0, -20.0),
    32633: (15.0, 48.0),
    3031: (60.0, -80.0),
    3857: (-0.1, 51.5),
}


def move(geolane, folder, xy, source, target, *options):
    geopandas.GeoDataFrame(geometry=shapely.points(xy), crs=source).to_parquet(folder / "in.parquet")
    done = geolane(
        "convert", folder / "in.parquet", folder / "out.parquet", "--to-crs", target, "--overwrite", *options
    )
    frame = geopandas.read_parquet(folder / "out.parquet")
    # Names change between editions of the registry, so the code is compared.
    assert "{authority}:{code}".format(**frame.crs.to_json_dict()["id"]) == target
    return shapely.get_coordinates(frame.geometry), done.stderr


def operations_named(note, source, target):
    """PROJ's operations with the datum shift that the note names, or with none if it names none."""
    with warnings.catch_warnings(action="ignore"):
        group = TransformerGroup(source, target, always_xy=True, allow_ballpark=False, allow_superseded=True)
    shift = re.search(r"[^:]+ to [^:]+ \(\d+\)", note.split("): ")[-1])
    wanted = shift[0].strip().removeprefix("Inverse of ") if shift else ""
    named = [transformer for transformer in group.transformers if wanted in transformer.description]
    # A shift that is newer than PROJ's registry must agree with PROJ's own choice.
    return named or group.transformers[:1]


@pytest.mark.parametrize("code", GRIDS)
def test_within_a_millimetre_both_ways(geolane, tmp_path, code):
    lonlat = GRIDS[code] + np.random.default_rng(code).uniform(-0.2, 0.2, (200, 2))
    projected = np.column_stack(pyproj.Transformer.from_crs(4326, code, always_xy=True).transform(*lonlat.T))
    for xy, source, target, metres in [(lonlat, 4326, code, 1), (projected, code, 4326, 111_700)]:
        found, note = move(geolane, tmp_path, xy, source, f"EPSG:{target}")
        operations = operations_named(note, source, target)
        errors = [np.abs(found - np.column_stack(other.transform(*xy.T))).max() * metres for other in operations]
        assert min(errors) < 1e-3, note
        # It must also be the right one for this place, as far as PROJ's own choice can tell.
        default = np.column_stack(pyproj.Transformer.from_crs(source, target, always_xy=True).transform(*xy.T))
        assert np.abs(found - default).max() * metres < 15, note


def write_ntv2(path, arcseconds_north):
    """A grid over Germany that moves everything north."""

    def record(name, value):
        packed = {int: lambda: struct.pack("<ixxxx", value), float: lambda: struct.pack("<d", value)}
        return name.ljust(8).encode() + packed.get(type(value), lambda: value.ljust(8).encode())()

    head = {"NUM_OREC": 11, "NUM_SREC": 11, "NUM_FILE": 1, "GS_TYPE": "SECONDS", "VERSION": "", "SYSTEM_F": ""}
    head |= {"SYSTEM_T": "", "MAJOR_F": 1.0, "MINOR_F": 1.0, "MAJOR_T": 1.0, "MINOR_T": 1.0}
    head |= {"SUB_NAME": "ALL", "PARENT": "NONE", "CREATED": "", "UPDATED": "", "S_LAT": 46 * 3600.0}
    head |= {"N_LAT": 56 * 3600.0, "E_LONG": -15 * 3600.0, "W_LONG": -5 * 3600.0, "LAT_INC": 3600.0}
    head |= {"LONG_INC": 3600.0, "GS_COUNT": 121}
    nodes = struct.pack("<4f", arcseconds_north, 0, 0, 0) * 121
    path.write_bytes(b"".join(record(*item) for item in head.items()) + nodes + record("END", 0.0))


def test_grids_come_from_a_folder(geolane, tmp_path):
    write_ntv2(tmp_path / "BETA2007.gsb", 36)
    found, note = move(
        geolane, tmp_path, [[10.0, 51.0], [7.0, 53.5], [13.0, 48.0]], 4314, "EPSG:4258", "--grids", tmp_path
    )
    assert "DHDN to ETRS89 (8)" in note
    assert np.allclose(found[0], [10.0, 51.01], rtol=0, atol=1e-9)


def test_a_box_past_the_edge_of_the_world_is_no_fault(geolane, countries):
    # The sample reaches longitude 180.00000000000006.
    moved = geolane.json("measure", countries, "--to-crs=EPSG:3035", "--measures=bbox")["bbox"]
    assert moved == pytest.approx(geopandas.read_parquet(countries).to_crs(3035).total_bounds, abs=0.01)


@pytest.mark.parametrize("code", [3395, 3857, 8857])
def test_rounding_takes_no_vertex_to_the_other_edge_of_the_map(geolane, countries, tmp_path, code):
    there, back, other = (tmp_path / f"{name}.parquet" for name in ["there", "back", "other"])
    geolane("convert", countries, there, f"--to-crs={code}", "--where=name!=Antarctica")
    geolane("convert", there, back, "--to-crs=4326")
    geolane("convert", there, other, "--to-crs=3395")
    world = geopandas.read_parquet(countries).query("name != 'Antarctica'")
    for path, crs, tolerance in [(there, code, 1e-3), (back, 4326, 1e-7), (other, 3395, 1e-2)]:
        found, expected = (frame.get_coordinates() for frame in [geopandas.read_parquet(path), world.to_crs(crs)])
        np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance)


def test_a_box_in_the_targets_coordinates_is_refused(geolane, countries):
    done = geolane.attempt("measure", countries, "--to-crs=3067", "--bbox=370000,6660000,400000,6700000")
    assert done.returncode == 2 and "input's coordinates" in done.stderr

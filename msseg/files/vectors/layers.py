"""Have GDAL encode polygons in memory. On a disk, it does not report every write that fails."""

import io
import os
import warnings
from typing import Any

import numpy as np
import pyogrio.raw
import shapely

from msseg.arrays import Array

LAYER = "regions"
NO_POLYGONS = np.empty(0, object)

Table = dict[str, Array]  # named columns, with a row for each polygon


def encode_layer(polygons: Array, table: Table, crs_wkt: str | None, **options: Any) -> bytes:
    warnings.filterwarnings("ignore", "'crs' was not provided")
    # Outside the thread that imported pyogrio, GDAL would print each error besides raising it.
    if not pyogrio.get_gdal_config_option("CPL_LOG"):
        pyogrio.set_gdal_config_options({"CPL_LOG": os.devnull})
    file = io.BytesIO()
    pyogrio.raw.write(
        file,
        shapely.to_wkb(polygons),
        list(table.values()),
        list(table),
        layer=LAYER,
        geometry_type="Polygon",
        crs=crs_wkt,
        **options,
    )
    return file.getvalue()

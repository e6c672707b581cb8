"""Have GDAL write polygons."""

import io
import os
import warnings
from typing import Any

import numpy as np
import pyogrio.raw

from msseg.arrays import Array

LAYER = "regions"

Table = dict[str, Array]  # named columns, with a row for each polygon


def write_layer(
    file: str | io.BytesIO, wkb: list[bytes], table: Table, crs_wkt: str | None, **options: Any
) -> None:
    warnings.filterwarnings("ignore", "'crs' was not provided")
    # Outside the thread that imported pyogrio, GDAL would print each error besides raising it.
    if not pyogrio.get_gdal_config_option("CPL_LOG"):
        pyogrio.set_gdal_config_options({"CPL_LOG": os.devnull})
    pyogrio.raw.write(
        file,
        np.array(wkb, object),
        list(table.values()),
        list(table),
        layer=LAYER,
        geometry_type="Polygon",
        crs=crs_wkt,
        **options,
    )

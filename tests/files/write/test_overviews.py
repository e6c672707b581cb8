"""Large maps get overviews, which GDAL finds and our own reader passes over."""

import numpy as np
import pytest
import rasterio
from geotiffs import read_image, save

import msseg
from msseg.files.reading import Reading
from msseg.files.write import tiff
from msseg.tiling.workers import Workers

SIZE = 1100, 2101


@pytest.mark.parametrize("gaps", ["nodata", "mask", "alpha"])
def test_overviews_hold_means_that_leave_gaps_out(gaps, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tiff, "CELL_PIXELS", 2**18)  # so that windows lie side by side too
    rows, columns = np.indices(SIZE)
    is_valid = rows > 301
    pixels = np.uint8(20 + 8 * (rows % 2) + columns // 16) * is_valid
    if gaps == "alpha":
        save("in.tif", np.dstack([pixels, np.uint8(255) * is_valid]), alpha="yes")
    else:
        save("in.tif", pixels, **{gaps: 0 if gaps == "nodata" else is_valid})
    tiff.write_tiff(tmp_path / "out.tif", read_image("in.tif", Reading()), Workers(2))

    with rasterio.open("out.tif") as file:
        assert file.overviews(1) == [4, 8, 16]
    for level, factor in enumerate([4, 8, 16]):
        with rasterio.open("out.tif", overview_level=level) as file:
            small, shown = file.read(1), file.dataset_mask() > 0
        edge = 301 // factor
        assert (small[edge + 1 : -1] == 24 + columns[0, ::factor] // 16).all()
        assert shown[edge + 1 :].all()
        assert not shown[:edge].any()
        assert small[shown].min() >= 20
    image = msseg.read_image("out.tif")
    np.testing.assert_array_equal(image.pixels, pixels)
    np.testing.assert_array_equal(image.mask, is_valid)


def test_overviews_of_labels_hold_labels_whatever_the_tiles(cli, tmp_path):
    stripes = np.tile(np.uint8([0, 0, 0, 200, 200, 200]), (9, 400))
    stripes[:, 1200:] = 100
    save("in.tif", stripes)
    cli("segment in.tif --hs 1 --labels a.tif")
    cli("segment in.tif --hs 1 --labels b.tif --tile 1000")
    assert (tmp_path / "a.tif").read_bytes() == (tmp_path / "b.tif").read_bytes()
    labels = msseg.read_image("a.tif").pixels
    with rasterio.open("a.tif", overview_level=0) as file:
        np.testing.assert_array_equal(file.read(1)[0], labels[0, 2::4])

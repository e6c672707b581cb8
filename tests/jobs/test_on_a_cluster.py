"""Every kind of job gives the same bytes on a Dask cluster."""

import distributed
import numpy as np
import pytest
from geotiffs import contents, save
from scenes import discs, noise

pytestmark = pytest.mark.filterwarnings("ignore::ResourceWarning")
TABLES = "--table {0}/t.csv --neighbours {0}/n.csv"


@pytest.fixture(scope="module")
def scheduler():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with distributed.LocalCluster(1, processes=False, protocol="tcp", **options) as cluster:
        yield cluster.scheduler_address


@pytest.mark.parametrize(
    "line",
    [
        "segment a.tif --markers marks.tif --class-map {0}/c.tif --tile 100",
        "segment a.tif --scale 9 --classes 2 --polygons {0}/p.geojson --smooth 1 --tile 100",
        "segment a.tif --superpixels 9 --polygons {0}/p.svg --tile 100",
        "segment a.tif a.tif b.tif --as-bands --mask marks.tif --labels {0}/l.tif",
        "objects a.tif --labels {0}/l.tif --tile 100 " + TABLES,
        "measure marks.tif a.tif " + TABLES,
    ],
)
def test_the_same_on_a_cluster(line, scheduler, cli):
    labels = discs(150)
    for name in "a.tif", "b.tif":
        save(name, np.uint16(1000 + 2000 * (labels > 0) + 40 * noise(labels.shape)))
    save("marks.tif", np.uint8(labels % 3))
    cli(line.format("here"))
    cli(line.format("there") + f" --scheduler {scheduler}")
    assert contents("here") == contents("there")

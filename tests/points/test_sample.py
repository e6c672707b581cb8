import imageio.v3 as iio
import numpy as np
import pytest
from scenes import blobs

from msseg import MeanShift, estimate_bandwidth
from msseg.settings import SOLVERS


@pytest.mark.parametrize("solver", ["ms", "fdms"])
def test_a_vast_outlier_spoils_no_bins(solver):
    points = np.vstack([blobs(0)[0], [[-3.4e38] * 2]])
    assert np.bincount(MeanShift(1.5, solver, bin_seeding=True).fit_predict(points)).tolist() == [
        100,
        100,
        100,
        1,
    ]


def test_values_under_a_mask_are_never_used():
    points = np.ma.masked_equal([[0, 0], [1, 1], [-9999, 1]], -9999)
    model = MeanShift(2).fit(points[:2])
    for call in MeanShift().fit, estimate_bandwidth, model.predict, model.score_samples:
        with pytest.raises(ValueError, match="point 3 is masked"):
            call(points)
    with pytest.raises(ValueError, match="weight 3 is masked"):
        MeanShift().fit(points.data, sample_weight=points[:, 0])


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("pixel_type", [np.uint8, np.float32])  # packed into one key, and not
def test_an_image_s_colours_weigh_as_much_as_their_pixels(solver, pixel_type, cli):
    colours = pixel_type([[100] * 3, [110] * 3, [200] * 3])
    image = colours.repeat([90, 10, 20], axis=0).reshape(10, 12, 3)
    iio.imwrite("greys.tif", image)
    line = f"cluster greys.tif -o out.tif --space raw --bandwidth 40 --solver {solver} --json"
    (facts,) = cli(line).records
    assert facts["sizes"] == [100, 20]
    np.testing.assert_allclose(facts["modes"], [[101] * 3, [200] * 3], atol=0.5)

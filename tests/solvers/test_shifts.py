import numpy as np
import oracle
import pytest

from msseg.settings import KERNELS, Solving
from msseg.solvers.shifts import KernelDensity
from msseg.tiling.workers import Workers


@pytest.mark.parametrize("kernel", KERNELS)
def test_climbing_matches_the_oracle(kernel):
    random = np.random.default_rng(0)
    points, weights = random.normal(0, 2, (300, 3)), random.uniform(1, 3, 300)
    ends = KernelDensity(points, weights, Solving(kernel=kernel), 300, Workers()).climb(points).ends
    expected, _, in_doubt = oracle.climb(points, weights, kernel, 3, oracle.FLOAT64_ROUNDING)
    assert not in_doubt.any()
    np.testing.assert_allclose(ends, expected, atol=1e-5)

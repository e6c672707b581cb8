import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from msseg.jobs.comparison import adjusted_rand_index


@pytest.mark.parametrize("clusters", [1, 3, 200])
def test_the_adjusted_rand_index_equals_that_of_scikit_learn(clusters):
    first, other = np.random.default_rng(0).integers(0, clusters, (2, 200))
    second = np.where(np.arange(200) < 150, first, other)
    assert adjusted_rand_index(first, second) == pytest.approx(adjusted_rand_score(first, second))

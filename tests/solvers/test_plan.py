import pytest

from msseg.settings import Solving
from msseg.solvers.plan import choose_search
from msseg.solvers.search import Bandwidths


@pytest.mark.parametrize(
    ("size", "hs", "expected"),
    [
        ((512, 512), 8, "exact"),
        ((512, 513), 8, "pooled"),
        ((321, 481), 10, "exact"),
        ((321, 481), 16, "pooled"),
        ((30_000, 30_000), 2, "exact"),  # Its cells would hold one pixel.
        ((16, 2**23), 8, "exact"),
    ],
)
def test_auto_is_exact_while_that_is_cheap(size, hs, expected):
    assert choose_search(size, Bandwidths(hs, 6, (1, 1), Solving()), "auto") == expected


def test_each_run_reports_its_search(cli):
    assert "exact search" in cli("filter in.png -o a.png").err
    (facts,) = cli("segment in.png -o b.png --search pooled --json").records
    assert (facts["search"], facts["regions"]) == ("pooled", 5)

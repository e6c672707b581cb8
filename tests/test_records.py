"""A record behaves as the frozen dataclass with the same fields does."""

import pickle
from dataclasses import FrozenInstanceError, field, replace

import pytest

from msseg.records import Record


class Point(Record):
    x: int
    y: int = 0
    notes: tuple = field(default_factory=tuple)


class Weighted(Point, kw_only=True):
    weight: float

    def __post_init__(self):
        if self.weight < 0:
            raise ValueError("negative")


def test_records_are_values():
    point = Weighted(1, weight=2)
    assert point == Weighted(weight=2, y=0, x=1) == pickle.loads(pickle.dumps(point))
    assert len({point, replace(point), replace(point, y=1), Point(1)}) == 3
    assert repr(point) == "Weighted(x=1, y=0, notes=(), weight=2)"
    with pytest.raises(FrozenInstanceError):
        point.x = 2


def test_a_copy_is_checked_too():
    with pytest.raises(ValueError, match="negative"):
        replace(Weighted(1, weight=2), weight=-1)


@pytest.mark.parametrize(
    ("in_order", "by_name"),
    [((), {}), ((1,), {"x": 1}), ((1,), {"z": 1}), ((1, 2, (), 3), {})],
    ids=["missing", "twice", "unknown", "too many"],
)
def test_wrong_fields_are_refused(in_order, by_name):
    with pytest.raises((TypeError, ValueError)):
        Weighted(*in_order, weight=1, **by_name)

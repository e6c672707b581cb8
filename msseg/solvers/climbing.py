"""Standard mean shift among points: seeds climb over data that stay where they are."""

from dataclasses import dataclass, field, replace

import numpy as np

from msseg.arrays import Array
from msseg.settings import Solving
from msseg.solvers.cloud import Cloud, sort_into
from msseg.solvers.relaxing import step_lengths
from msseg.solvers.shifts import Geometry, shifts_into
from msseg.tiling.workers import Workers


@dataclass
class Climb:
    ends: Array  # (seeds, dimensions)
    densities: Array  # the weight in each seed's last window
    visits: int = 0
    points_left: list[int] = field(default_factory=list)  # moving: at first, and after each round
    # Each round's moving seeds, and their windows' centres.
    windows: list[tuple[Array, Array]] = field(default_factory=list)


class KernelDensity:
    """Weighted (points, dimensions), in units of the bandwidth, ready for queries."""

    def __init__(
        self,
        points: Array,
        weights: Array | float,
        solving: Solving,
        queries: int,
        workers: Workers,
    ) -> None:
        cloud = Cloud.of(points, weights)
        self._geometry = Geometry.of_points(cloud, solving, queries)
        self._data, _ = sort_into(cloud.spare(), cloud, self._geometry.grid, workers)
        self._solving = solving
        self._workers = workers

    def weight_around(self, centres: Array, profile: int, radius: float = 1) -> Array:
        """Under a window of another shape, no wider than the solver's."""
        variant = replace(self._geometry.variant, profile=profile)
        window = self._geometry.window._replace(spatial=np.float64(radius**2))
        geometry = replace(self._geometry, variant=variant, window=window)
        shifts, places, _ = self._shifts(centres, geometry)
        return shifts.weights[places]

    def climb(self, seeds: Array, keep_windows: bool = False) -> Climb:
        climb = Climb(ends=seeds.copy(), densities=np.zeros(len(seeds)))
        moving = np.arange(len(seeds))
        climb.points_left.append(len(moving))
        while len(moving) and len(climb.points_left) <= self._solving.step_limit:
            centres = climb.ends[moving]
            if keep_windows:
                climb.windows.append((moving, centres))
            shifts, places, visits = self._shifts(centres, self._geometry)
            steps = shifts.positions[:, places]
            climb.ends[moving] = centres + steps.T
            climb.densities[moving] = shifts.weights[places]
            moving = moving[step_lengths(steps, self._geometry) > self._solving.tol]
            climb.visits += visits
            climb.points_left.append(len(moving))
            self._workers.report(1 - len(moving) / len(seeds))
        return climb

    def _shifts(self, centres: Array, geometry: Geometry) -> tuple[Cloud, Array, int]:
        """The shifts in sorted order, each centre's index among them, and the visits."""
        spare = Cloud.of(centres, 1)
        points, places = sort_into(spare.spare(), spare, geometry.grid, self._workers)
        expected = points.size * self._data.size // 2
        shifts, visits = shifts_into(spare, points, self._data, geometry, self._workers, expected)
        return shifts, places, visits

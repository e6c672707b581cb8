"""DMS, FDMS and OR-FDMS: one engine, with merging and over-relaxation as its two switches."""

from dataclasses import dataclass

from msseg.arrays import Array
from msseg.lookup import look_up
from msseg.settings import Solving
from msseg.solvers.cloud import Cloud, sort_into
from msseg.solvers.merging import find_clumps, merge_into
from msseg.solvers.relaxing import Steps, move
from msseg.solvers.shifts import Geometry, shifts_into
from msseg.workers import Workers

GATHERING_ROUNDS = 12
CREEP = 0.25  # in bandwidths


@dataclass(frozen=True)
class Settled:
    cloud: Cloud
    owners: Array  # for each original point, its index in the cloud
    visits: int
    points_left: tuple[int, ...]  # before the first round, and after each

    @property
    def rounds(self) -> int:
        return len(self.points_left) - 1


def settle(spare: Cloud, geometry: Geometry, solving: Solving, workers: Workers) -> Settled:
    """Run rounds on the points of `spare`, whose memory is used up."""
    cloud, owners = sort_into(spare.spare(), spare, geometry.grid, workers)
    points_left, clump_counts, visits = (
        [cloud.size],
        [cloud.size],
        [cloud.size * min(cloud.size, 500)],
    )
    for _ in range(solving.max_iter):
        shifts, visited = shifts_into(spare, cloud, cloud, geometry, workers, visits[-1])
        steps = move(cloud, shifts, geometry, solving.solver == "or-fdms", solving.beta, workers)
        (cloud, places), spare = sort_into(spare, cloud, geometry.grid, workers), cloud
        clumps = find_clumps(cloud, geometry, workers)
        if solving.solver != "dms":
            (cloud, merged), spare = merge_into(spare, cloud, clumps, workers), cloud
            look_up(merged, places, workers)
        look_up(places, owners, workers)

        visits.append(visited)
        points_left.append(cloud.size)
        clump_counts.append(sum(clumps.counts))
        workers.report(1 - 0.85 ** (len(points_left) - 1))
        if is_settled(steps, clump_counts, solving.tol):
            break
    return Settled(cloud, owners, sum(visits[1:]), tuple(points_left))


def is_settled(steps: Steps, clump_counts: list[int], tol: float) -> bool:
    """Whether to stop. Going on would only let whole clusters creep towards each other.

    Early on, a short mean step or a round without merges only shows that the points are evenly
    spread, so these count once the points have gathered.
    """
    if steps.longest < tol:
        return True
    has_gathered = 2 * clump_counts[-1] <= clump_counts[0] or len(clump_counts) > GATHERING_ROUNDS
    merged_nothing = clump_counts[-1] >= clump_counts[-2]
    return has_gathered and (steps.mean < tol or (merged_nothing and steps.longest < CREEP))

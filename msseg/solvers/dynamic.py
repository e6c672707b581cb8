"""DMS, FDMS and OR-FDMS: one engine, with merging and over-relaxation as its two switches."""

from dataclasses import dataclass

from msseg.arrays import Array
from msseg.settings import Solving
from msseg.solvers.cloud import Cloud, sort_into
from msseg.solvers.merging import find_clumps, merge_into
from msseg.solvers.relaxing import Steps, move
from msseg.solvers.shifts import Geometry, shifts_into
from msseg.tiling.forest import look_up
from msseg.tiling.workers import Workers

GATHERING_ROUNDS = 12  # after which points count as gathered, even if few of them coincide
CREEP = 0.25  # in bandwidths: with no merges, steps this short are clusters drifting together
GUESSED_NEIGHBOURS = 500  # of a point in the first round; it only sizes the pieces of work
WORK_LEFT_PER_ROUND = 0.85  # for the progress bar, since the number of rounds is not known


@dataclass(frozen=True)
class Converged:
    """The points after the last round."""

    cloud: Cloud
    owners: Array  # for each original point, its index in the cloud
    visits: int
    points_left: tuple[int, ...]  # before the first round, and after each

    @property
    def rounds(self) -> int:
        return len(self.points_left) - 1


def run_rounds(points: Cloud, geometry: Geometry, solving: Solving, workers: Workers) -> Converged:
    """Move the points until they converge. The memory of `points` is used up."""
    cloud, owners = sort_into(points.spare(), points, geometry.grid, workers)
    spare = points  # Each pass reads one cloud and writes the other, and then they change places.
    points_left = [cloud.size]
    clump_counts = [cloud.size]
    visits = 0
    last_visits = cloud.size * min(cloud.size, GUESSED_NEIGHBOURS)
    for rounds in range(1, solving.step_limit + 1):
        shifts, last_visits = shifts_into(spare, cloud, cloud, geometry, workers, last_visits)
        steps = move(
            cloud,
            shifts,
            geometry,
            relax=solving.solver == "or-fdms",
            beta=solving.beta,
            workers=workers,
        )
        ordered, places = sort_into(spare, cloud, geometry.grid, workers)
        cloud, spare = ordered, cloud
        clumps = find_clumps(cloud, geometry, workers)
        if solving.solver != "dms":
            merged, merged_places = merge_into(spare, cloud, clumps, workers)
            cloud, spare = merged, cloud
            look_up(merged_places, places, workers)
        look_up(places, owners, workers)

        visits += last_visits
        points_left.append(cloud.size)
        clump_counts.append(sum(clumps.counts))
        workers.report(1 - WORK_LEFT_PER_ROUND**rounds)
        if has_converged(steps, clump_counts, solving.tol):
            break
    return Converged(cloud=cloud, owners=owners, visits=visits, points_left=tuple(points_left))


def has_converged(steps: Steps, clump_counts: list[int], tol: float) -> bool:
    """Whether to stop. Going on would only let whole clusters creep towards each other.

    `clump_counts` counts the points that do not coincide: at first, and after each round.
    Early on, a short mean step or a round without merges only shows that the points are evenly
    spread, so these count once the points have gathered.
    """
    if steps.longest < tol:
        return True
    rounds = len(clump_counts) - 1
    has_gathered = 2 * clump_counts[-1] <= clump_counts[0] or rounds >= GATHERING_ROUNDS
    if not has_gathered:
        return False
    merged_nothing = clump_counts[-1] >= clump_counts[-2]
    only_creeps = merged_nothing and steps.longest < CREEP
    return steps.mean < tol or only_creeps

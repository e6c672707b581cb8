"""Run the four solvers on one input."""

import functools
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import numpy as np

from msseg.arrays import Array
from msseg.files import plots
from msseg.files.safety.staging import writing
from msseg.image.source import Source
from msseg.jobs.clusters import read_image_or_points
from msseg.jobs.commands import Compare, refuse
from msseg.jobs.running import Run
from msseg.points.bandwidth import table_bandwidth
from msseg.points.clustering import cluster_points, search
from msseg.points.sample import Frame, Sample
from msseg.records import Record
from msseg.settings import SOLVERS, Clustering, Solving, take
from msseg.solvers.plan import Plan
from msseg.stages.modes import Modes
from msseg.stages.workplace import Workplace
from msseg.tiling.workers import Workers

Kind = TypeVar("Kind", bound=Solving)


class Trial(Record):
    labels: Array
    modes: Array
    visits: int
    points_left: tuple[int, ...]


def run_comparison(command: Compare, run: Run) -> None:
    report = run.report
    report.kernel = command.kernel
    workers = Workers(run.workers.count)
    clustering = take(Clustering, vars(command) | {"min_size": None})
    figure = plots.new_figure() if run.job.outputs else None
    drafts = [run.drafts.draft(output.name) for output in run.job.outputs]
    data = read_image_or_points(command, run)
    attempt: Callable[[str, bool], Trial]
    if isinstance(data, Source):
        refuse(command, ["bandwidth"], "is for points: an image takes --hs and --hr")
        place = Workplace.of(data, workers)
        plan = place.plan(command.settings)
        report.hs = plan.hs
        report.hr = plan.hr
        attempt = functools.partial(_on_image, place, plan)
    else:
        refuse(command, ["min_size"], "is for images, but the input holds points")
        sample = data.sample
        report.bandwidth = clustering.bandwidth or clustering.narrowing * table_bandwidth(sample)
        clustering = replace(clustering, bandwidth=report.bandwidth)
        attempt = functools.partial(_on_points, sample, clustering, workers)

    trials = {}
    report.solvers = []
    for solver in SOLVERS:
        attempt(solver, True)  # so that loading the kernels is not timed
        start = time.perf_counter()
        trial = trials[solver] = attempt(solver, False)
        report.solvers.append(
            {
                "solver": solver,
                "seconds": round(time.perf_counter() - start, 4),
                "rounds": len(trial.points_left) - 1,
                "visits": trial.visits,
                "clusters": len(np.unique(trial.labels)),
                "agreement": round(adjusted_rand_index(trials["ms"].labels, trial.labels), 4),
            }
        )
        run.workers.report(len(trials) / len(SOLVERS))

    for output, draft in zip(run.job.outputs, drafts, strict=True):
        shown = SOLVERS if not isinstance(data, Source) and len(data.names) == 2 else ()
        snapshots = {s: _snapshots(sample, _using(clustering, s), workers) for s in shown}
        clusters = {s: (sample.points, trials[s].labels, trials[s].modes) for s in shown}
        counts = {solver: trial.points_left for solver, trial in trials.items()}
        extension = Path(output.name).suffix[1:].lower() or "png"
        with writing(output.name):
            plots.plot_convergence(figure, draft, extension, counts, snapshots, clusters)


def _using(settings: Kind, solver: str, brief: bool = False) -> Kind:
    beta = settings.beta if solver == "or-fdms" else None
    return replace(settings, solver=solver, beta=beta, max_iter=1 if brief else settings.max_iter)


def _on_image(place: Workplace, plan: Plan, solver: str, brief: bool) -> Trial:
    searched = Modes(place, plan.with_settings(_using(plan.settings, solver, brief))).searched()
    labels = searched.regions().labels
    (modes,) = searched.found
    finished = np.bincount(modes.steps.ravel()).cumsum()
    points_left = modes.points_left or tuple((labels.size - finished).tolist())
    return Trial(labels[labels > 0], np.empty(0), modes.visits, points_left)


def _on_points(
    sample: Sample, settings: Clustering, workers: Workers, solver: str, brief: bool
) -> Trial:
    found = cluster_points(sample, _using(settings, solver, brief), workers)
    return Trial(found.labels, found.centres, found.visits, found.points_left)


def _snapshots(sample: Sample, settings: Clustering, workers: Workers) -> list[Array]:
    frame = Frame.around(sample.points, settings.bandwidth or 1)
    weighty = sample.weights > 0
    scaled = Sample(frame.inward(sample.points[weighty]), sample.weights[weighty])
    stages = (replace(settings, max_iter=rounds) for rounds in plots.SNAPSHOT_ROUNDS)
    return [frame.outward(search(scaled, None, stage, workers).ends) for stage in stages]


def adjusted_rand_index(first: Array, second: Array) -> float:
    """1 for the same partition, and about 0 for unrelated ones.

    Importing scikit-learn for this would add a fifth to the time and the memory of a comparison.
    """

    def pairs(labels: Array) -> float:
        counts = np.unique(labels, return_counts=True)[1].astype(np.float64)
        return float((counts * (counts - 1)).sum() / 2)

    joint_labels = first.astype(np.int64) * (int(second.max(initial=0)) + 1) + second
    both = pairs(joint_labels)
    in_first = pairs(first)
    in_second = pairs(second)
    chance = in_first * in_second / max(first.size * (first.size - 1) / 2, 1)
    best = (in_first + in_second) / 2
    return (both - chance) / (best - chance) if both != best else 1.0

"""Run the four solvers on one input."""

import functools
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from msseg import plots
from msseg.api.single import Call, naming, read_image_or_points
from msseg.arrays import Array
from msseg.engine.pipeline import regions_of
from msseg.engine.plan import Plan, make_plan, seek
from msseg.files.safety.staging import Stage, writing
from msseg.files.source import Source
from msseg.points.agreement import adjusted_rand_index
from msseg.points.clustering import Clustering, cluster_points, search
from msseg.points.frame import Frame
from msseg.points.sample import Sample
from msseg.points.spread import table_bandwidth
from msseg.scene import Scene
from msseg.settings import SOLVERS, Solving, take
from msseg.workers import Workers

Kind = TypeVar("Kind", bound=Solving)


@dataclass(frozen=True)
class Trial:
    labels: Array
    modes: Array
    visits: int
    points_left: tuple[int, ...]


def compare_solvers(call: Call, progress: Callable[[str, float], None]) -> dict[str, Any]:
    """Returns the facts for `--json`."""
    # Of the solvers, or-fdms takes every option.
    clustering = take(Clustering, call.options, solver="or-fdms", min_size=None)
    request, job = call.only_job({"plot": call["plot"]}, solver="or-fdms", search="exact")
    figure = plots.new_figure() if job.outputs else None
    workers = Workers.of(clustering.threads)
    with naming(job.input), Stage(request.overwrite) as stage:
        drafts = [stage.draft(output.name) for output in job.outputs]
        data = read_image_or_points(job, request, call, workers.count)
        run: Callable[[str, bool], Trial]
        if isinstance(data, Source):
            call.refuse(("bandwidth",), "is for points: an image takes --hs and --hr")
            scene = data.scene()
            plan = make_plan(data.layout, scene.part, request.settings)
            used = {"hs": plan.hs, "hr": plan.hr}
            run = functools.partial(_on_image, scene, plan, workers)
        else:
            call.refuse(("min_size",), "is for images, but the input holds points")
            sample = data.sample
            estimate = clustering.bandwidth or clustering.narrowing * table_bandwidth(sample)
            clustering = replace(clustering, bandwidth=estimate)
            used = {"bandwidth": estimate}
            run = functools.partial(_on_points, sample, clustering, workers)

        trials = {}
        results = []
        for solver in SOLVERS:
            run(solver, True)  # so that loading the kernels is not timed
            start = time.perf_counter()
            trial = trials[solver] = run(solver, False)
            results.append(
                {
                    "solver": solver,
                    "seconds": round(time.perf_counter() - start, 4),
                    "rounds": len(trial.points_left) - 1,
                    "visits": trial.visits,
                    "clusters": len(np.unique(trial.labels)),
                    "agreement": round(adjusted_rand_index(trials["ms"].labels, trial.labels), 4),
                }
            )
            progress(solver, 1)

        for output, draft in zip(job.outputs, drafts, strict=True):
            shown = SOLVERS if not isinstance(data, Source) and len(data.names) == 2 else ()
            snapshots = {s: _snapshots(sample, _using(clustering, s), workers) for s in shown}
            clusters = {s: (sample.points, trials[s].labels, trials[s].modes) for s in shown}
            counts = {solver: trial.points_left for solver, trial in trials.items()}
            extension = Path(output.name).suffix[1:].lower() or "png"
            with writing(output.name):
                plots.plot_convergence(figure, draft, extension, counts, snapshots, clusters)
    return {"input": job.input, "kernel": clustering.kernel, **used, "solvers": results}


def _using(settings: Kind, solver: str, brief: bool = False) -> Kind:
    beta = settings.beta if solver == "or-fdms" else None
    return replace(settings, solver=solver, beta=beta, max_iter=1 if brief else settings.max_iter)


def _on_image(scene: Scene, plan: Plan, workers: Workers, solver: str, brief: bool) -> Trial:
    plan = replace(plan, settings=_using(plan.settings, solver, brief))
    modes = seek(scene, plan, workers, with_offsets=True)
    labels = regions_of(modes, plan, workers).window()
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

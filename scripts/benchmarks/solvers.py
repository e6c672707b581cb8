"""The solvers on elongated 2-D clusters, with the Gaussian kernel.

This repeats the comparison of Yang, Zhao, Fan and Zhou, "Adaptive over-relaxed fast dynamic mean
shift", Journal of Central South University, 2008.
"""

import functools

import numpy as np
from sklearn.metrics import adjusted_rand_score

import msseg
from msseg.arrays import Array
from msseg.settings import SOLVERS
from scripts.benchmarks.inputs import Inputs
from scripts.common.measuring import Rows, Seconds, best_seconds

HEADER = "case", "time", "rounds", "visits", "ARI", "or-fdms saves"
CLUSTERS = ((0, 0, 0.3), (0, 5, 0.3), (9, 2, 1.4))  # x, y and the angle of the long axis
DRAWS = 10


def elongated(seed: int, each: int) -> Array:
    random = np.random.default_rng(seed)
    parts = []
    for x, y, angle in CLUSTERS:
        turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
        parts.append(random.normal(0, (2, 0.45), (each, 2)) @ turn + (x, y))
    return np.concatenate(parts)


def rows(inputs: Inputs) -> Rows:
    for each in 400, 4000:
        yield from rows_for(inputs.shrunk(each))


def rows_for(each: int) -> Rows:
    """With so many points in each cluster."""
    truth = np.arange(len(CLUSTERS)).repeat(each)
    means = {}
    for solver, beta in [*((solver, None) for solver in SOLVERS), ("or-fdms", 1.5)]:
        model = msseg.MeanShift(1, solver, "gaussian", beta=beta, threads=1)
        trials = []
        for seed in range(DRAWS):
            seconds = best_seconds(functools.partial(model.fit, elongated(seed, each)), 5)
            agreement = adjusted_rand_score(truth, model.labels_)
            trials.append((seconds, model.n_iter_, model.n_visits_, agreement))
        name = f"{solver}, β {beta}" if beta else solver
        means[name] = np.mean(trials, axis=0)
    for name, (seconds, rounds, visits, agreement) in means.items():
        is_rival = not name.startswith("or-fdms")
        saved = f"{1 - means['or-fdms'][0] / seconds:.1%}" if is_rival else ""
        yield [
            f"3 × {each} points, {name}",
            Seconds(seconds),
            f"{rounds:.1f}",
            f"{visits / 1e6:.3g} M",
            f"{agreement:.3f}",
            saved,
        ]

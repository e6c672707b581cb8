"""Repeat the comparison of Yang and others (2008): elongated 2-D clusters, Gaussian kernel.

Given a folder of JPEG photographs, also compare fdms with dms on those.
"""

import functools
import sys
from collections.abc import Iterator
from pathlib import Path

import imageio.v3 as iio
import numpy as np
from measuring import best_seconds, duration, print_table
from sklearn.metrics import adjusted_rand_score

import msseg
from msseg.arrays import Array
from msseg.settings import SOLVERS

CLUSTERS = ((0, 0, 0.3), (0, 5, 0.3), (9, 2, 1.4))  # x, y and the angle of the long axis
DRAWS = 10


def elongated(seed: int, each: int) -> Array:
    random = np.random.default_rng(seed)
    parts = []
    for x, y, angle in CLUSTERS:
        turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
        parts.append(random.normal(0, (2, 0.45), (each, 2)) @ turn + (x, y))
    return np.concatenate(parts)


def rows(each: int) -> Iterator[list[str]]:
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
            name,
            duration(seconds),
            f"{rounds:.1f}",
            f"{visits / 1e6:.3g} M",
            f"{agreement:.3f}",
            saved,
        ]


def merging_error(folder: Path) -> list[str]:
    """How far fdms ends from dms on photographs, in mean ΔE, and its share of the visits."""
    trials = []
    for path in sorted(folder.glob("*.jpg")):
        plain, fast = (msseg.find_modes(iio.imread(path), hr=8, solver=s) for s in ("dms", "fdms"))
        trials.append(
            (np.linalg.norm(plain.colour - fast.colour, axis=2).mean(), fast.visits / plain.visits)
        )
    return [
        f"{np.mean(column):.2f} (at most {max(column):.2f})" for column in zip(*trials, strict=True)
    ]


if __name__ == "__main__":
    for each in 400, 4000:
        print_table(
            [f"3 × {each} points", "time", "rounds", "visits", "ARI", "or-fdms saves"], rows(each)
        )
    for folder in sys.argv[1:]:
        print_table(["ΔE from dms", "share of its visits"], [merging_error(Path(folder))])

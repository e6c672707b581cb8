"""Refit the merge tree's weights on the train part of BSDS500.

    python scripts/fit_merge_cost.py BSDS500_FOLDER [OUTPUT.npy]

The network learns, for two adjacent regions, the share of the information in their division that
people's segmentations confirm. Merging lowers the variation of information exactly when that share
is under one half. Each round fits it to the pairs that the earlier rounds' networks met.
"""

import functools
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import bsds
import click
import numpy as np
from scipy.special import expit, xlogy

from msseg.arrays import ALL, Array
from msseg.engine import pipeline
from msseg.regions.label_map import LabelMap
from msseg.scene import to_scene
from msseg.settings import Settings
from msseg.tree import cost, growing
from msseg.workers import Workers

HIDDEN_UNITS, ROUNDS, PAIRS_PER_IMAGE = 64, 5, 600
STEPS, BATCH, RATE, DECAY = 12_000, 2048, 0.01, 3e-4
VIEWS = (
    bsds.View(),
    bsds.View(is_grey=True),
    bsds.View(is_grey=True, scale=0.7),
    bsds.View(scale=0.5),
    bsds.View(scale=3),
    bsds.View(scale=2, blur=3, noise=2),
    bsds.View(scale=0.8, noise=8),
    bsds.View(is_grey=True, scale=2, blur=1, noise=4),
)


@dataclass(frozen=True)
class Example:
    sapling: growing.Sapling
    overlaps: Array  # (regions, all people's regions), as shares of the image
    people: int


def to_examples(photograph: bsds.Photograph) -> list[Example]:
    examples = []
    for view in VIEWS:
        seen = view.of(photograph)
        scene = to_scene(seen.image, None, None)
        plan = pipeline.make_plan(scene.pixels.shape, scene.part, Settings())
        regions = LabelMap.of(pipeline.segmented(scene, plan, Workers()))
        if sapling := growing.prepare(regions, scene.pixels.__getitem__, plan.space, Workers()):
            tables = bsds.overlaps(sapling.regions.rows(ALL), seen.truths)
            examples.append(Example(sapling, np.hstack(tables) / tables[0].sum(), len(tables)))
    return examples


def pairs_met(weights: Array, seed: int, example: Example) -> tuple[Array, Array, Array]:
    """The features, targets and importances of some of the pairs whose cost is asked for."""
    trace = np.zeros((60_000, cost.FEATURES + 3), np.float32)
    merges = growing.finish(example.sapling, cost.Model.of(weights, trace)).pairs
    trace = trace[1 : 1 + int(trace[0, 0])]

    # Replay the merges, to find what each region held when its cost was asked for.
    nodes, current = list(example.overlaps), np.arange(len(example.overlaps))
    pairs, starts = trace[:, -3:-1].astype(int), trace[:, -1].searchsorted(range(len(merges) + 2))
    for step, (keeper, joiner) in enumerate(merges, 1):
        nodes.append(nodes[current[keeper]] + nodes[current[joiner]])
        current[keeper] = len(nodes) - 1
        pairs[starts[step] : starts[step + 1]] = current[pairs[starts[step] : starts[step + 1]]]
    overlaps = np.array(nodes)
    areas = overlaps.sum(axis=1) / example.people

    importances = areas[pairs[:, 0]] ** 0.6
    chances = np.minimum(importances * (PAIRS_PER_IMAGE / importances.sum()), 1)
    drawn = np.random.default_rng(seed).random(len(pairs)) < chances
    lost = mixing_entropy(*overlaps[pairs[drawn].T]).sum(axis=1) / example.people
    targets = 1 - lost / mixing_entropy(*areas[pairs[drawn].T])
    return trace[drawn, :-3], targets.clip(0, 1), (importances / chances)[drawn]


def mixing_entropy(first: Array, second: Array) -> Array:
    return xlogy(first + second, first + second) - xlogy(first, first) - xlogy(second, second)


def train(features: Array, targets: Array, importances: Array) -> Array:
    """Minimise the cross-entropy with Adam. The layout is that of `cost.Model.weights`."""
    random, mean, spread = np.random.default_rng(0), features.mean(0), features.std(0) + 1e-3
    targets, importances = targets.astype(np.float32), importances.astype(np.float32)
    inputs = np.column_stack([(features - mean) / spread, np.ones(len(features), np.float32)])
    importances = importances / importances.mean() / BATCH
    weights = random.normal(0, 0.1, (cost.FEATURES + 2, HIDDEN_UNITS)).astype(np.float32)
    momentum, scale = np.zeros((2, *weights.shape), np.float32)
    for step in range(1, STEPS + 1):
        batch = random.integers(len(inputs), size=BATCH)
        hidden = np.maximum(inputs[batch] @ weights[:-1], 0)
        errors = importances[batch] * (expit(hidden @ weights[-1]) - targets[batch])
        inner = inputs[batch].T @ (np.outer(errors, weights[-1]) * (hidden > 0))
        gradient = np.vstack([inner, errors @ hidden]) + DECAY * weights
        momentum += 0.1 * (gradient - momentum)
        scale += 0.01 * (gradient**2 - scale)
        weights -= RATE * (1 - step / STEPS) * momentum / (np.sqrt(scale / (1 - 0.99**step)) + 1e-8)
    weights[:-2] /= spread[:, None]
    weights[-2] -= mean @ weights[:-2]
    return weights


def first_guess() -> Array:
    """Small regions of like colour merge first."""
    weights = np.zeros((cost.FEATURES + 2, 1))
    weights[[1, 2, cost.SMALLER_AREA_FEATURE, -1]], weights[-2] = 1, 30
    return weights


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("output", type=click.Path(path_type=Path), default=cost.WEIGHTS)
def main(folder: Path, output: Path) -> None:
    with ThreadPoolExecutor() as pool:
        examples = [
            e for some in pool.map(to_examples, bsds.photographs(folder, "train")) for e in some
        ]
    weights, met = first_guess(), []
    for number in range(ROUNDS):
        fresh = list(map(functools.partial(pairs_met, weights, number), examples))
        met = fresh if number < 2 else met + fresh  # the first guess's pairs are soon outgrown
        weights = train(*map(np.concatenate, zip(*met, strict=True)))
        click.echo(f"round {number + 1}: {sum(len(pairs[0]) for pairs in met):,} pairs")
    np.save(output, weights)


if __name__ == "__main__":
    main()

"""Refit the merge tree's weights on the train part of BSDS500.

    python -m scripts.fitting.merge_cost BSDS500_FOLDER [OUTPUT.npy]

The network learns, for two adjacent regions, the share of the information in their division that
people's segmentations confirm. Merging lowers the variation of information exactly when that share
is under one half. Each round fits it to the pairs that the earlier rounds' networks met.
"""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np
from scipy.special import expit, xlogy

import msseg
from msseg.arrays import ALL, Array
from msseg.hierarchy.learnt import cost, growing
from msseg.hierarchy.learnt.tables import FEATURE, REGION_FEATURE
from msseg.tiling.workers import Workers
from scripts.common import bsds

HIDDEN_UNITS = 64
ROUNDS = 5
PAIRS_PER_IMAGE = 600
MAX_TRACED = 60_000  # costs in one image: 40 for each of the most regions that it can have
AREA_EXPONENT = 0.6  # A pair's importance is this power of the smaller region's area.

STEPS = 12_000
BATCH = 2048
LEARNING_RATE = 0.01
WEIGHT_DECAY = 3e-4
MOMENTUM_RATE = 0.1  # Adam's 1 - beta1
SCALE_RATE = 0.01  # Adam's 1 - beta2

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
    coarse: growing.CoarseRegions
    overlaps: Array  # (regions, all people's regions), as shares of the image
    people: int


class Samples(NamedTuple):
    """A row for each pair of regions."""

    features: Array
    targets: Array
    importances: Array


def to_examples(photograph: bsds.Photograph) -> list[Example]:
    examples = []
    for view in VIEWS:
        seen = view.of(photograph)
        (leaves,) = msseg.find_regions(seen.image, threads=1).frames
        graph, thumbnail = growing.survey(leaves, Workers())
        if coarse := growing.coarsen(leaves, graph, thumbnail, Workers()):
            tables = bsds.overlaps(coarse.regions.rows(ALL), seen.truths)
            overlaps = np.hstack(tables) / tables[0].sum()
            examples.append(Example(coarse, overlaps=overlaps, people=len(tables)))
    return examples


def pairs_met(weights: Array, seed: int, example: Example) -> Samples:
    """Some of the pairs whose cost is asked for while these weights merge the example."""
    model = cost.Model.of(weights, max_traced=MAX_TRACED)
    merges = growing.merge_by_model(example.coarse, model).pairs
    trace = model.trace()
    overlaps, pairs = replay(merges, trace, example.overlaps)
    areas = overlaps.sum(axis=1) / example.people

    importances = areas[pairs[:, 0]] ** AREA_EXPONENT
    chances = np.minimum(importances * (PAIRS_PER_IMAGE / importances.sum()), 1)
    drawn = np.random.default_rng(seed).random(len(pairs)) < chances
    smaller, larger = pairs[drawn].T
    unconfirmed = mixing_entropy(overlaps[smaller], overlaps[larger]).sum(axis=1) / example.people
    targets = 1 - unconfirmed / mixing_entropy(areas[smaller], areas[larger])
    return Samples(
        features=trace.features[drawn],
        targets=targets.clip(0, 1),
        importances=(importances / chances)[drawn],
    )


def replay(merges: Array, trace: cost.Trace, overlaps: Array) -> tuple[Array, Array]:
    """The overlaps of every node of the tree, and the two nodes behind each traced cost."""
    nodes = list(overlaps)
    node_of_region = np.arange(len(overlaps))
    pairs = trace.pairs.copy()
    starts = trace.steps.searchsorted(range(len(merges) + 2))
    for step, (keeper, joiner) in enumerate(merges, 1):
        nodes.append(nodes[node_of_region[keeper]] + nodes[node_of_region[joiner]])
        node_of_region[keeper] = len(nodes) - 1
        asked_now = slice(starts[step], starts[step + 1])
        pairs[asked_now] = node_of_region[pairs[asked_now]]
    return np.array(nodes), pairs


def mixing_entropy(first: Array, second: Array) -> Array:
    return xlogy(first + second, first + second) - xlogy(first, first) - xlogy(second, second)


def train(features: Array, targets: Array, importances: Array) -> Array:
    """Minimise the cross-entropy with Adam. The layout is that of `cost.Model.weights`."""
    random = np.random.default_rng(0)
    mean = features.mean(axis=0)
    spread = features.std(axis=0) + 1e-3
    inputs = np.column_stack([(features - mean) / spread, np.ones(len(features), np.float32)])
    targets = targets.astype(np.float32)
    importances = importances.astype(np.float32)
    importances = importances / importances.mean() / BATCH

    weights = random.normal(0, 0.1, (cost.WEIGHT_ROWS, HIDDEN_UNITS)).astype(np.float32)
    momentum = np.zeros_like(weights)
    scale = np.zeros_like(weights)
    for step in range(1, STEPS + 1):
        batch = random.integers(len(inputs), size=BATCH)
        gradient = loss_gradient(weights, inputs[batch], targets[batch], importances[batch])
        momentum += MOMENTUM_RATE * (gradient - momentum)
        scale += SCALE_RATE * (gradient**2 - scale)
        unbiased_scale = scale / (1 - (1 - SCALE_RATE) ** step)
        rate = LEARNING_RATE * (1 - step / STEPS)
        weights -= rate * momentum / (np.sqrt(unbiased_scale) + 1e-8)

    # Fold the standardisation into the weights, so that the kernel can use plain features.
    weights[: FEATURE.end] /= spread[:, None]
    weights[cost.BIAS_ROW] -= mean @ weights[: FEATURE.end]
    return weights


def loss_gradient(weights: Array, inputs: Array, targets: Array, importances: Array) -> Array:
    """`inputs` has the features, and then a 1 for the bias."""
    output_weights = weights[cost.OUTPUT_ROW]
    hidden = np.maximum(inputs @ weights[: cost.OUTPUT_ROW], 0)
    errors = importances * (expit(hidden @ output_weights) - targets)
    hidden_gradient = inputs.T @ (np.outer(errors, output_weights) * (hidden > 0))
    return np.vstack([hidden_gradient, errors @ hidden]) + WEIGHT_DECAY * weights


def first_guess() -> Array:
    """Small regions of like colour merge first."""
    weights = np.zeros((cost.WEIGHT_ROWS, 1))
    weights[FEATURE.lightness_distance] = 1
    weights[FEATURE.chroma_distance] = 1
    weights[FEATURE.smaller_region + REGION_FEATURE.area] = 1
    weights[cost.BIAS_ROW] = 30  # keeps the one hidden unit above 0, where it is linear
    weights[cost.OUTPUT_ROW] = 1
    return weights


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("output", type=click.Path(path_type=Path), default=cost.WEIGHTS)
def main(folder: Path, output: Path) -> None:
    with ThreadPoolExecutor() as pool:
        for_each_photograph = pool.map(to_examples, bsds.photographs(folder, "train"))
        examples = [example for some in for_each_photograph for example in some]
    weights = first_guess()
    met: list[Samples] = []
    for number in range(ROUNDS):
        fresh = [pairs_met(weights, seed=number, example=example) for example in examples]
        met = fresh if number < 2 else met + fresh  # the first guess's pairs are soon outgrown
        samples = Samples(*map(np.concatenate, zip(*met, strict=True)))
        weights = train(samples.features, samples.targets, samples.importances)
        click.echo(f"round {number + 1}: {len(samples.targets):,} pairs")
    np.save(output, weights)


if __name__ == "__main__":
    main()

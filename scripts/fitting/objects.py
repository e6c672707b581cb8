"""Refit the networks of `msseg.find_objects`, after any change to their cues.

    python -m scripts.fitting.objects NUCLEI

NUCLEI is a folder as for `scripts.quality.objects`. It takes two minutes on one core.
"""

import argparse
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import cycle
from pathlib import Path

import numpy as np
from scipy import ndimage
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier

from msseg.api.inputs import take_image
from msseg.image.scene import Scene
from msseg.objects.basins import Basins, cut_into_basins
from msseg.objects.detection import candidates_in, working_window
from msseg.objects.filters import highest, lowest
from msseg.objects.foreground import SURE, Candidates, judge_pixels
from msseg.objects.graph import Graph
from msseg.objects.merging import merge_basins
from msseg.objects.network import WEIGHTS, Cues, Network, Networks
from msseg.objects.plan import ObjectPlan, plan_objects
from msseg.objects.resampling import Window, nearest
from msseg.settings import ObjectSettings
from msseg.tiling.workers import Workers
from scripts.common.nuclei import KINDS, read_nuclei
from scripts.fitting.object_scenes import draw_plain, draw_scene

# How often each image is used, at diameters that are off by these factors.
ZOOMS = {"fluorescence": (1, 0.7, 0.9, 1.2), "stained": (1, 0.7, 0.85, 1.15, 1.35)}
PICTURES, VOLUMES, PLAIN_PICTURES, EMPTY_FIELDS = 250, 180, 60, 40
# Added to the pixels' odds, since they will err more on unfamiliar images than on these.
BIASES = (0, 0, 1, 0, 2, 0, 0)
REAL_PIXELS, DRAWN_PIXELS = 1600, 700  # of each example, for the pixels' network
CORE = 0.55  # A pixel is in the core if it has this share of its object's greatest depth.
ONE = Workers(1)

Cases = list[tuple[Cues, np.ndarray]]  # cues, and the right answers


@dataclass(frozen=True)
class Example:
    scene: Scene
    plan: ObjectPlan
    working: Window
    truth: np.ndarray  # on the working grid
    pixels: int  # how many are learnt from

    def candidates(self) -> Candidates:
        source = Window.whole(self.scene.size)
        return candidates_in(self.scene, source, self.working, self.plan, ONE)


def examples_of(
    image: np.ndarray, truth: np.ndarray, zooms: tuple, pixels: int
) -> Iterator[Example]:
    place = take_image(image, {"axes": "zyx" if truth.ndim == 3 else None}, ONE)
    wanted = ObjectSettings(dark=image.ndim > truth.ndim)
    plan = plan_objects(place.image.layout, place.read, wanted, ONE)
    source = Window.whole(truth.shape)
    for zoom in zooms:
        zoomed = replace(plan, diameter=plan.diameter * zoom)
        working = working_window(source, zoomed)
        yield Example(
            place.read(), zoomed, working, nearest(truth.astype(np.int32), source, working), pixels
        )


def drawn_examples() -> Iterator[Example]:
    for dimensions, count in (2, PICTURES), (3, VOLUMES):
        for seed in range(count):
            zoom = (1, 0.55, 0.85, 1.15, 0.7, 1, 0.8)[seed % 7]
            yield from examples_of(*draw_scene(seed, dimensions), (zoom,), DRAWN_PIXELS)
    for seed in range(PLAIN_PICTURES):
        zooms = (1, 0.35) if seed % 4 == 1 else (1,)  # Some objects are far above the typical size.
        yield from examples_of(*draw_plain(seed), zooms, DRAWN_PIXELS)
    for seed in range(PICTURES, PICTURES + EMPTY_FIELDS):
        yield from examples_of(*draw_scene(seed, 2, is_empty=True), (1, 0.5), DRAWN_PIXELS)


def fit(cases: Cases, hidden: tuple[int, ...], epochs: int, penalty: float) -> Network:
    columns = {name: np.concatenate([cues[name] for cues, _ in cases]) for name in cases[0][0]}
    columns = {name: column for name, column in columns.items() if column.min() < column.max()}
    inputs = np.array(list(columns.values()), np.float32).T
    answers = np.concatenate([answer for _, answer in cases])
    mean = inputs.mean(axis=0, dtype=float).astype(np.float32)
    deviation = inputs.std(axis=0, dtype=float).astype(np.float32)
    inputs = np.ascontiguousarray((inputs - mean) / deviation)
    model = MLPClassifier(hidden, alpha=penalty, batch_size=512, random_state=0, warm_start=True)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        for rate, share in (5e-3, 0.6), (1e-3, 0.3), (2e-4, 0.1):
            model.set_params(learning_rate_init=rate, max_iter=max(round(share * epochs), 1))
            model.fit(inputs, answers)
    print(f"{inputs.shape[0]:,} cases of {inputs.shape[1]} cues: loss {model.loss_:.4f}")
    weights = [model.coefs_[0] / deviation[:, None], *model.coefs_[1:]]
    biases = [model.intercepts_[0] - mean @ weights[0], *model.intercepts_[1:]]
    layers = (np.column_stack([w.T, b]) for w, b in zip(weights, biases, strict=True))
    return Network(tuple(columns), tuple(np.ascontiguousarray(x, np.float32) for x in layers))


def pixel_answers(truth: np.ndarray) -> np.ndarray:
    """Whether each pixel is in an object, in its core, and where it touches another."""
    inside = truth > 0
    above = highest(truth, 1)
    contact = inside & (above != lowest(np.where(inside, truth, above.max()), 1))
    depth = ndimage.distance_transform_edt(inside & ~contact)
    deepest = np.zeros(truth.max() + 1)
    np.maximum.at(deepest, truth, depth)
    return np.column_stack(
        [inside.ravel(), (depth > CORE * deepest[truth]).ravel(), contact.ravel()]
    )


def fit_pixels(examples: list[Example]) -> Network:
    rng = np.random.default_rng(0)
    cases = []
    for example in examples:
        candidates = example.candidates()
        places = rng.permutation(candidates.places)[: example.pixels]
        cases.append((candidates.cues(places), pixel_answers(example.truth)[places]))
    return fit(cases, hidden=(32, 16), epochs=30, penalty=1e-3)


def basins_with_truth(example: Example, pixels: Network, bias: float) -> tuple[Basins, np.ndarray]:
    """Also how many pixels each basin shares with the ground and with each true object."""
    candidates = example.candidates()
    odds = judge_pixels(candidates, pixels, ONE)
    odds[0] = np.minimum(odds[0] + bias, SURE)
    basins = cut_into_basins(candidates, odds, example.working.box)
    shared = np.zeros((len(basins.graph.peaks), example.truth.max() + 1))
    np.add.at(shared, (basins.owners, example.truth.take(basins.places)), 1)
    return basins, shared


def added_up(shared: np.ndarray, owners: np.ndarray) -> np.ndarray:
    sums = np.zeros((owners.max() + 1, shared.shape[1]))
    np.add.at(sums, owners, shared)
    return sums


def pair_cases(basins: Basins, shared: np.ndarray, pairs: Network | None) -> Cases:
    """The pairs that merging meets, led by a network or else by the truth."""
    cases = []
    seen = set()
    rng = np.random.default_rng(0)

    def judge(graph: Graph, owners: np.ndarray) -> np.ndarray:
        sums = added_up(shared, owners)
        sums[:, 0] *= 0.25  # A region that is partly an object goes with it.
        first, second = sums.argmax(axis=1)[graph.pairs]
        is_one = first == second
        cues = graph.pair_cues()
        keys = list(zip(cues["small radius"], cues["fill"], strict=True))
        is_case = np.array([key not in seen for key in keys]) & (first + second > 0)
        seen.update(keys)
        cases.append(({name: cue[is_case] for name, cue in cues.items()}, is_one[is_case]))
        return pairs(cues)[0] if pairs else is_one - rng.uniform(0, 1, len(is_one))

    merge_basins(basins.graph, judge)
    return cases


def fit_regions(examples: list[Example], pixels: Network) -> Networks:
    cut = [basins_with_truth(each, pixels, bias) for each, bias in zip(examples, cycle(BIASES))]
    cut = [(basins, shared) for basins, shared in cut if basins.places.size]
    pairs = None
    cases = []
    for epochs in 10, 30:  # The second round also learns from what follows the first's mistakes.
        cases += [case for basins, shared in cut for case in pair_cases(basins, shared, pairs)]
        pairs = fit(cases, hidden=(32, 16), epochs=epochs, penalty=0.05)
    cases = []
    for basins, shared in cut:
        graph, owners = merge_basins(basins.graph, lambda now, _: pairs(now.pair_cues())[0])
        sums = added_up(shared, owners)
        is_chief = (sums == sums.max(axis=0))[:, 1:] & (sums[:, 1:] > 0)
        is_object = (sums[:, 0] < sums.sum(axis=1) / 2) & is_chief.any(axis=1)
        cases.append((graph.region_cues(), is_object))
    return Networks(pixels, pairs, fit(cases, hidden=(32,), epochs=60, penalty=0.05))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("nuclei", type=Path)
    folder = parser.parse_args().nuclei
    examples = list(drawn_examples())
    for kind in KINDS:
        for image, truth in read_nuclei(folder, kind, left_out=False):
            examples += examples_of(image, truth, ZOOMS[kind], REAL_PIXELS)
    fit_regions(examples, fit_pixels(examples)).save(WEIGHTS)


if __name__ == "__main__":
    main()

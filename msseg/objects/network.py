"""The small fitted networks, which `python -m scripts.fitting.objects` refits."""

import functools
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from msseg.arrays import Array
from msseg.jit.compiling import kernel
from msseg.records import Record

WEIGHTS = Path(__file__).with_name("weights.npz")
BATCH = 256  # cases at a time, whose inputs then stay in the fastest cache

Cues = Mapping[str, Array]  # by name, a value for each case


class Network(Record):
    names: tuple[str, ...]  # of its cues
    layers: tuple[Array, ...]  # each has a row for each unit: its weights, and then its bias

    def __call__(self, cues: Cues) -> Array:
        """A row of log odds for each output. Unlike with BLAS, no case depends on the others."""
        values = np.array([cues[name] for name in self.names], np.float32)
        for layer in self.layers:
            outputs = np.empty((len(layer), values.shape[1]), np.float32)
            floor = -np.inf if layer is self.layers[-1] else 0
            _apply(layer, values, np.float32(floor), outputs)
            values = outputs
        return values


class Networks(Record):
    pixels: Network  # Is a pixel in an object, in its core, and where two objects touch?
    pairs: Network  # Are two touching regions parts of one object?
    objects: Network  # Is a region an object at all?

    def save(self, path: Path) -> None:
        arrays = {}
        for role, network in vars(self).items():
            arrays[role] = np.array(network.names)
            arrays |= {f"{role}{depth}": layer for depth, layer in enumerate(network.layers)}
        np.savez(path, allow_pickle=False, **arrays)


@functools.cache
def fitted_networks() -> Networks:
    with np.load(WEIGHTS) as file:

        def network(role: str) -> Network:
            layers = sorted(name for name in file if name[:-1] == role)
            return Network(tuple(file[role].tolist()), tuple(file[name] for name in layers))

        return Networks(network("pixels"), network("pairs"), network("objects"))


def chance(odds: Array) -> Array:
    """Rises from 0 to 1 like the logistic function, by plain arithmetic that any CPU agrees on."""
    result: Array = 0.5 + 0.5 * odds / np.sqrt(4 + odds * odds)
    return result


@kernel
def _apply(layer: Array, inputs: Array, floor: np.float32, outputs: Array) -> None:
    count = len(inputs)
    for start in range(0, inputs.shape[1], BATCH):
        for unit in range(len(layer)):
            sums = outputs[unit, start : start + BATCH]
            for case in range(len(sums)):
                sums[case] = layer[unit, count]
            # Four cues a pass save most of the traffic of the sums, and add in the same order.
            for cue in range(0, count - 3, 4):
                weights = (
                    layer[unit, cue],
                    layer[unit, cue + 1],
                    layer[unit, cue + 2],
                    layer[unit, cue + 3],
                )
                first = inputs[cue, start : start + BATCH]
                second = inputs[cue + 1, start : start + BATCH]
                third = inputs[cue + 2, start : start + BATCH]
                fourth = inputs[cue + 3, start : start + BATCH]
                for case in range(len(sums)):
                    total = sums[case] + weights[0] * first[case]
                    total += weights[1] * second[case]
                    total += weights[2] * third[case]
                    sums[case] = total + weights[3] * fourth[case]
            for cue in range(count - count % 4, count):
                weight = layer[unit, cue]
                values = inputs[cue, start : start + BATCH]
                for case in range(len(sums)):
                    sums[case] += weight * values[case]
            for case in range(len(sums)):
                sums[case] = max(sums[case], floor)

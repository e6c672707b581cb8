"""Score msseg and its peers on BSDS500, each at its best setting for each measure."""

import itertools
import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import click
import numpy as np
from skimage.segmentation import felzenszwalb, slic

import msseg
from msseg.arrays import Array
from scripts.common import bsds, peers
from scripts.common.measuring import print_table

LEVELS = np.arange(0.2, 0.75, 0.05).round(2)
FINE = 800  # ASA only rises with the number of regions, so it is compared below this many

Method = Callable[[int], dict[str, Array]]  # from a photograph's number to labels for each setting


def summarise(name: str, photographs: list[bsds.Photograph], method: Method) -> list[str]:
    def score(number: int) -> dict[str, bsds.Score]:
        truths = photographs[number].truths
        return {
            key: bsds.score(bsds.overlaps(labels, truths)) for key, labels in method(number).items()
        }

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        scores = list(pool.map(score, range(len(photographs))))
    sets = {key: bsds.overall([each[key] for each in scores]) for key in scores[0]}

    def best(measure: str, sign: int, keys: Iterable[str]) -> str:
        key = max(keys, key=lambda key: sign * getattr(sets[key], measure))
        notes = [key] if len(sets) > 1 else []
        if measure == "asa":
            notes.append(f"{sets[key].regions:.0f} regions")
        figure = f"{getattr(sets[key], measure):.3f}"
        return f"{figure} ({'; '.join(notes)})" if notes else figure

    fine = [key for key in sets if sets[key].regions <= FINE] or sets
    return [
        name,
        best("covering", 1, sets),
        best("pri", 1, sets),
        best("vi", -1, sets),
        best("asa", 1, fine),
    ]


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--part", default="val", show_default=True)
@click.option(
    "--edison", type=os.path.abspath, metavar="PYTHON", help="A Python that has pymeanshift."
)
def main(folder: Path, part: str, edison: str | None) -> None:
    photographs = list(bsds.photographs(folder, part))
    images = [photograph.image for photograph in photographs]

    def cuts(i: int) -> dict[str, Array]:
        tree = msseg.merge_tree(images[i])
        return {f"{level:g}": tree.cut(level) for level in (0, *LEVELS)}

    def superpixels(i: int) -> Array:
        return msseg.segment_image(images[i], solver="fdms", grouping="modes")

    def slic_as_many(i: int) -> dict[str, Array]:
        # SLIC gives fewer regions than it is asked for, so ask until there are as many.
        wanted, results = superpixels(i).max(), {}
        for compactness in 5, 10, 20:
            for count in itertools.count(wanted, wanted // 12):
                if (labels := slic(images[i], count, compactness)).max() >= wanted:
                    break
            results[f"compactness {compactness}"] = labels
        return results

    methods: dict[str, Method] = {
        "msseg `--merge`": cuts,
        "msseg, defaults": lambda i: {"": msseg.segment_image(images[i])},
        "msseg `--solver fdms --grouping modes`": lambda i: {"": superpixels(i)},
        "SLIC, at least as many regions": slic_as_many,
        "SLIC (segments, compactness)": lambda i: {
            f"{n}, {c}": slic(images[i], n, c)
            for n, c in itertools.product((4, 8, 16, 32, 800), (10, 20))
        },
        "felzenszwalb (scale, min_size)": lambda i: {
            f"{scale}, {size}": felzenszwalb(images[i], scale, 0.8, size)
            for scale, size in [
                (50, 30),
                *itertools.product((100, 300, 600, 1000), (500, 2000, 5000)),
            ]
        },
    }
    if edison:
        settings = [(7, 6.5, 20), *itertools.product([7], (6.5, 10), (500, 3000, 8000))]
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            runs = list(
                pool.map(lambda setting: peers.edison(edison, images, *setting)[0], settings)
            )
        names = [", ".join(map(str, setting)) for setting in settings]
        methods["EDISON (hs, hr, min_size)"] = lambda i: {
            n: run[i] for n, run in zip(names, runs, strict=True)
        }
    rows = (summarise(name, photographs, method) for name, method in methods.items())
    print_table(["method", "covering ↑", "PRI ↑", "VI ↓", "ASA ↑"], rows)


if __name__ == "__main__":
    main()

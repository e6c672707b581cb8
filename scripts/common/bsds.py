"""Read the Berkeley Segmentation Data Set (BSDS500), and score regions against its human ones."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import imageio.v3 as iio
import numpy as np
import scipy.io
import scipy.sparse
from PIL import Image, ImageFilter

from msseg.arrays import Array


@dataclass(frozen=True)
class Photograph:
    image: Array
    truths: list[Array]  # one segmentation for each person


@dataclass(frozen=True)
class View:
    """A photograph as another camera might have taken it."""

    is_grey: bool = False
    scale: float = 1
    blur: float = 0  # the standard deviation, in the new pixels
    noise: float = 0  # the standard deviation, in 8-bit levels

    def of(self, photograph: Photograph) -> Photograph:
        picture = Image.fromarray(photograph.image).convert("L" if self.is_grey else "RGB")
        size = round(picture.width * self.scale), round(picture.height * self.scale)
        picture = picture.resize(size, Image.Resampling.BICUBIC)
        image = np.asarray(picture.filter(ImageFilter.GaussianBlur(self.blur)))
        if self.noise:
            noisy = np.random.default_rng(0).normal(image, self.noise)
            image = noisy.round().clip(0, 255).astype(np.uint8)
        truths = [
            np.asarray(Image.fromarray(truth).resize(size, Image.Resampling.NEAREST))
            for truth in photograph.truths
        ]
        return Photograph(image, truths)


class Score(NamedTuple):
    covering: float  # of the human regions by ours; higher is better
    pri: float  # probabilistic Rand index; higher is better
    vi: float  # variation of information, in bits; lower is better
    asa: float  # accuracy reachable by merging our regions; higher is better
    regions: float
    people: int


def photographs(folder: Path, part: str) -> Iterator[Photograph]:
    """`folder` holds images/ and groundTruth/."""
    paths = sorted((folder / "images" / part).glob("*.jpg"))
    if not paths:
        raise SystemExit(f"no photographs in {folder / 'images' / part}")
    for path in paths:
        cells = scipy.io.loadmat(folder / "groundTruth" / part / f"{path.stem}.mat")["groundTruth"]
        yield Photograph(iio.imread(path), [cell["Segmentation"][0, 0] for cell in cells[0]])


def overlaps(labels: Array, truths: list[Array]) -> list[Array]:
    """For each person, the pixels that each of our regions shares with each of theirs."""
    ours, tables = labels.ravel().astype(np.int64), []
    for truth in truths:
        width = int(truth.max()) + 1
        counts = np.bincount(ours * width + truth.ravel(), minlength=(ours.max() + 1) * width)
        tables.append(counts.reshape(-1, width).astype(float))
    return tables


def merged(tables: list[Array], numbers: Array) -> list[Array]:
    """The overlaps once each of our regions has its new number."""
    members = scipy.sparse.csr_array((np.ones(len(numbers)), (numbers, np.arange(len(numbers)))))
    return [members @ table for table in tables]


def score(tables: list[Array]) -> Score:
    size = tables[0].sum()

    def entropy(counts: Array) -> float:
        shares = counts[counts > 0] / size
        return float(-(shares * np.log2(shares)).sum())

    rows = []
    for joint in tables:
        ours, theirs = joint.sum(1), joint.sum(0)
        overlap = joint / np.maximum(ours[:, None] + theirs - joint, 1)
        disagreeing = (ours @ ours + theirs @ theirs) / 2 - (joint * joint).sum()
        covering = theirs @ overlap.max(0) / size
        pri = 1 - disagreeing / (size * (size - 1) / 2)
        vi = 2 * entropy(joint) - entropy(ours) - entropy(theirs)
        rows.append((covering, pri, vi, joint.max(1).sum() / size))
    covering, pri, vi, asa = np.mean(rows, axis=0).tolist()
    return Score(covering, pri, vi, asa, int(np.count_nonzero(ours)), len(tables))


def overall(scores: list[Score]) -> Score:
    """A whole set at one setting. Covering counts each person, the others each image."""
    table = np.array(scores)
    _, pri, vi, asa, regions, _ = table.mean(0).tolist()
    covering = float(np.average(table[:, 0], weights=table[:, 5]))
    return Score(covering, pri, vi, asa, regions, int(table[:, 5].sum()))

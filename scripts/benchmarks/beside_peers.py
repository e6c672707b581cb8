"""msseg beside something else: another tool, or the least that Python needs for the job."""

import functools
import sys
from pathlib import Path

import imageio.v3 as iio
import numpy as np
import tifffile

import msseg
from scripts.benchmarks.inputs import Inputs
from scripts.common import peers
from scripts.common.measuring import MSSEG, Row, Rows, Seconds, best_seconds, duration, process

HEADER = "case; beside", "msseg", "the other", "ratio"
SEGMENT = MSSEG, "segment", "-qf", "--hr", 8
OPENCV_SCRIPT = (
    "import cv2, sys; "
    "cv2.imwrite('x.jpg', cv2.pyrMeanShiftFiltering(cv2.imread(sys.argv[1]), 8, 20))"
)


def row(case: str, ours: float, theirs: float | None, is_cost: bool = False) -> Row:
    if theirs is None:
        return case, Seconds(ours), "not installed", ""
    ratio = f"{ours / theirs:.2f}× the time" if is_cost else f"{theirs / ours:.1f}×"
    return case, Seconds(ours), duration(theirs), ratio


def arrays(inputs: Inputs) -> Rows:
    photos = inputs.photos[:12]
    edison = inputs.edison

    def ours(function: object, **options: object) -> float:
        call = functools.partial(function, hr=8, **options)
        return float(np.mean([best_seconds(functools.partial(call, photo), 5) for photo in photos]))

    def opencv(hs: int) -> float | None:
        return float(np.mean([peers.opencv(p, hs) for p in photos])) if peers.HAS_OPENCV else None

    yield row("`filter_image`, converged; OpenCV's five steps", ours(msseg.filter_image), opencv(8))
    for hs in 4, 8, 16, 32:
        yield row(
            f"five steps each, hs {hs}", ours(msseg.filter_image, hs=hs, max_iter=5), opencv(hs)
        )
    theirs = peers.fastest_edison(edison, photos) / len(photos) if edison else None
    yield row("`segment_image`; EDISON's fastest level", ours(msseg.segment_image), theirs)
    yield row("with `fdms`; the same", ours(msseg.segment_image, solver="fdms"), theirs)
    yield row("`merge_tree`; the same", ours(msseg.merge_tree), theirs)

    large = inputs.mosaic(2048, 2048)
    one, two = (
        best_seconds(functools.partial(msseg.segment_image, large, hr=8, threads=n)) for n in (1, 2)
    )
    yield row("4 megapixels, two threads; one thread", two, one)
    small, big = (
        best_seconds(functools.partial(msseg.merge_tree, inputs.mosaic(n, n))) for n in (1000, 3162)
    )
    yield row("`merge_tree`, 10 megapixels; 1 megapixel", big, small, is_cost=True)


def commands(inputs: Inputs) -> Rows:
    photos = inputs.photos
    edison = inputs.edison
    small = [f"{number}.jpg" for number in range(min(len(photos), 12))]
    for name, photo in zip(small, photos, strict=False):
        iio.imwrite(name, photo, quality=95)
    yield _beside_script("`filter` for each small photograph; an OpenCV script", small)
    if inputs.camera:
        large = sorted(map(str, inputs.camera.glob("*.jpg")))
        yield _beside_script("`filter` for each camera photograph; an OpenCV script", large)

    iio.imwrite("tiny.png", photos[0][:32, :48])
    ours, floor = (
        process(*SEGMENT, "tiny.png", "--labels", "labels.png", repeats=30),
        process(sys.executable, "-c", "import numpy, click, PIL.Image", repeats=30),
    )
    case = "`segment` of 48 × 32 pixels; importing numpy, click and Pillow"
    yield row(case, ours.seconds, floor.seconds, is_cost=True)
    ours, floor = (
        process(MSSEG, "--help", repeats=20),
        process(sys.executable, "-c", "import click", repeats=20),
    )
    yield row("`--help`; `import click`", ours.seconds, floor.seconds, is_cost=True)

    Path("photos").mkdir()
    for number in range(inputs.shrunk(100)):
        iio.imwrite(f"photos/{number}.jpg", photos[number % len(photos)], quality=95)
    batch = process(*SEGMENT, "photos", "--labels", "out/{stem}.png", "--table", "out/{stem}.csv")
    theirs = (
        peers.fastest_edison(edison, [*map(iio.imread, Path("photos").iterdir())])
        if edison
        else None
    )
    yield row("100 photographs to labels and tables; EDISON's calls alone", batch.seconds, theirs)


def _beside_script(case: str, names: list[str]) -> Row:
    """The mean time of a process that filters one JPEG file into another."""

    def mean_seconds(*command: object) -> float:
        return float(np.mean([process(*command, name, repeats=2).seconds for name in names]))

    ours = mean_seconds(MSSEG, "filter", "-qf", "--hr", 8, "-o", "x.jpg")
    theirs = mean_seconds(sys.executable, "-c", OPENCV_SCRIPT) if peers.HAS_OPENCV else None
    return row(case, ours, theirs)


def orfeo(inputs: Inputs) -> Rows:
    tifffile.imwrite("large.tif", inputs.mosaic(2048, 2048))
    for option, name in ("--labels", "labels.tif"), ("--polygons", "polygons.gpkg"):
        ours = process(*SEGMENT, "large.tif", option, name).seconds
        case = f"4 megapixels to {option[2:]}"
        if option == "--labels":
            theirs = peers.orfeo_segmentation("large.tif").seconds if peers.HAS_ORFEO else None
            yield row(f"{case}; `Segmentation`", ours, theirs)
        theirs = None
        if peers.HAS_ORFEO:
            theirs = peers.orfeo_large_scale("large.tif", option == "--polygons").seconds
        yield row(f"{case}; `LargeScaleMeanShift`", ours, theirs)


def points(inputs: Inputs) -> Rows:
    from sklearn.cluster import MeanShift
    from sklearn.metrics import adjusted_rand_score

    for count, dimensions, bin_seeding in (10_000, 2, False), (200_000, 3, True):
        random = np.random.default_rng(0)
        shape = inputs.shrunk(count), dimensions
        cloud = random.normal(size=shape) + 8 * random.integers(0, 2, shape)
        ours = msseg.MeanShift(bandwidth=2, bin_seeding=bin_seeding)
        theirs = MeanShift(bandwidth=2, bin_seeding=bin_seeding)
        seeding = ", `bin_seeding`" if bin_seeding else ""
        *cells, ratio = row(
            f"{len(cloud):,} {dimensions}-D points{seeding}; scikit-learn",
            best_seconds(functools.partial(ours.fit, cloud)),
            best_seconds(functools.partial(theirs.fit, cloud), 1),
        )
        yield *cells, f"{ratio} (ARI {adjusted_rand_score(ours.labels_, theirs.labels_):.3f})"

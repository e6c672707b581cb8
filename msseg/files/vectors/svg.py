"""Draw the regions as SVG paths. Neighbours follow the same curve along their border."""

import functools
import html
import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from msseg.arrays import Array, Mask
from msseg.files.tables.decimals import format_rows
from msseg.files.vectors.rings import batch_spans, neighbours_in_rings, part_of
from msseg.files.vectors.smoothing import whole_coverage
from msseg.regions.columns import RegionTable
from msseg.regions.outlines import Outlines
from msseg.regions.simplifying import find_junctions
from msseg.tiling.label_map import LabelMap
from msseg.tiling.resources import Budget
from msseg.tiling.workers import Streams

DEFAULT_SMOOTH = 1.0
# A vertex stays sharp if a curve would miss it by more than this share of the smoothing.
# The corners of a square of five pixels are then still corners.
ROUNDING = 0.75

# Where two fills meet inside a screen's pixel, the ground would shine through as a hairline. So
# the paths are first drawn with a stroke of one such pixel, and then again without.
START = """\
<svg xmlns="http://www.w3.org/2000/svg" xmlns:xlink="http://www.w3.org/1999/xlink" \
width="{width}" height="{height}" viewBox="0 0 {width} {height}" \
fill-rule="evenodd" stroke-width="0" stroke-linejoin="round">
<style>#regions path {{ vector-effect: non-scaling-stroke }}</style>
<use id="seams" xlink:href="#regions" stroke-width="1"/>
<g id="regions">
"""
END = "</g>\n</svg>\n"
# The letters of SVG's commands. A curve's second point has none.
MOVE, LINE, CURVE, CURVE_END, NEXT_CURVE = b"Mlq t"


def write_svg(
    path: Path,
    regions: LabelMap,
    table: RegionTable,
    colours: Array,
    workers: Streams,
    smooth: float | None,
    budget: Budget,
) -> None:
    """`colours` has 8-bit RGB for each label. With a `smooth` of 0, paths follow the pixels."""
    smooth = DEFAULT_SMOOTH if smooth is None else smooth
    labels, outlines = whole_coverage(regions, table.statistics.boxes, workers, smooth, budget)
    job = functools.partial(_path_data, regions.size, ROUNDING * smooth)
    batches = workers.stream(job, _batches(outlines, find_junctions(outlines, regions.size)))
    data = list(itertools.chain.from_iterable(batches))
    classes = table.extra.get("class")
    groups = np.zeros(len(labels), np.intp) if classes is None else classes[labels]
    with path.open("w", encoding="utf-8", newline="\n") as file:
        file.write(START.format(height=regions.size[0], width=regions.size[1]))
        for group, places in itertools.groupby(np.lexsort((labels, groups)), groups.__getitem__):
            if classes is not None:
                file.write(f'<g id="class-{html.escape(str(group))}">\n')
            for place in places:
                label = int(labels[place])
                colour = "#" + colours[label].tobytes().hex()
                file.write(
                    f'<path id="r{label}" fill="{colour}" stroke="{colour}" d="{data[place]}"/>\n'
                )
            if classes is not None:
                file.write("</g>\n")
        file.write(END)


def _batches(outlines: Outlines, is_junction: Mask) -> Iterator[tuple[Outlines, Mask]]:
    starts = outlines.ring_offsets[outlines.polygon_offsets]
    for span in batch_spans(outlines, table_columns=0):
        yield part_of(outlines, span), is_junction[starts[span.start] : starts[span.stop]]


def _path_data(
    size: tuple[int, ...], greatest_miss: float, batch: tuple[Outlines, Mask]
) -> list[str]:
    """Each polygon's commands. They are exact, since all points lie on quarters of a pixel."""
    outlines, is_junction = batch
    is_round = _gentle_vertices(outlines, size, greatest_miss) & ~is_junction
    letters, points, vertices = _commands(outlines, is_round)
    # Coordinates are relative, and so short. Both points of a curve count from its start.
    pens = np.arange(len(points)) - 1 - (letters == CURVE_END)
    moves = points - points.take(pens, axis=0) * (letters != MOVE)[:, None]
    numbers, offsets = format_rows(moves, [" ", " "])
    # Each point's letter takes the place of the space before it.
    spaced = np.frombuffer(b" " + numbers, np.uint8).copy()
    spaced[offsets[:-1]] = letters
    text = spaced.tobytes().decode()
    starts = offsets[vertices.searchsorted(outlines.ring_offsets[outlines.polygon_offsets])]
    return [
        "M" + text[start + 1 : stop].replace("M", "zM").replace(" -", "-") + "z"
        for start, stop in itertools.pairwise(starts.tolist())
    ]


def _gentle_vertices(outlines: Outlines, size: tuple[int, ...], greatest_miss: float) -> Mask:
    """Those that a parabola between the middles of their two sides can replace."""
    vertices = outlines.vertices
    if not greatest_miss:
        return np.zeros(len(vertices), np.bool_)
    before, after = neighbours_in_rings(outlines)
    back_x, back_y = (vertices.take(before, axis=0) - vertices).T
    ahead_x, ahead_y = (vertices.take(after, axis=0) - vertices).T
    # The parabola passes the vertex at a quarter of its height above its two neighbours.
    twice_area = np.abs(back_x * ahead_y - back_y * ahead_x)
    base = np.hypot(ahead_x - back_x, ahead_y - back_y)
    is_gentle: Mask = twice_area <= 4 * greatest_miss * base
    # Nothing is rounded on the image's edge, which would leave the ground bare.
    x, y = vertices.T
    is_gentle &= (x > 0) & (x < size[1]) & (y > 0) & (y < size[0])
    return is_gentle


def _commands(outlines: Outlines, is_round: Mask) -> tuple[Array, Array, Array]:
    """The letters and the points that draw the rings, and the vertex that each is for."""
    firsts = outlines.ring_offsets[:-1]
    before, after = neighbours_in_rings(outlines)
    # SVG mirrors the last control point in the side's middle, which gives the next one.
    goes_on = is_round & is_round[before]
    goes_on[firsts] = False
    starts_curve = is_round & ~goes_on
    # A vertex has up to three points: the middles of its two sides, and itself between them.
    letters = np.zeros((len(is_round), 3), np.uint8)
    letters[starts_curve] = LINE, CURVE, CURVE_END
    letters[goes_on, 2] = NEXT_CURVE
    letters[~is_round, 1] = LINE
    letters[firsts, np.where(is_round[firsts], 0, 1)] = MOVE
    letters[outlines.ring_offsets[1:] - 1] = 0  # A ring's last vertex is its first again.
    used = np.flatnonzero(letters)
    own = used // 3
    towards = np.column_stack([before, np.arange(len(before)), after]).take(used)
    points = (outlines.vertices.take(own, axis=0) + outlines.vertices.take(towards, axis=0)) / 2
    return letters.take(used), points, own

"""Draw the regions as SVG paths. Neighbours follow the same curve along their border."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from xml.sax.saxutils import quoteattr

import numpy as np

from msseg.arrays import Array, Mask
from msseg.files.vectors.smoothing import find_junctions, neighbours_in_rings, whole_coverage
from msseg.regions.columns import RegionTable
from msseg.regions.outlines import Outlines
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
    is_round = _round_vertices(outlines, regions.size, ROUNDING * smooth)
    classes = table.extra.get("class")
    groups = np.zeros(len(labels), np.intp) if classes is None else classes[labels]
    with path.open("w", encoding="utf-8", newline="\n") as file:
        file.write(START.format(height=regions.size[0], width=regions.size[1]))
        for group, places in itertools.groupby(np.lexsort((labels, groups)), groups.__getitem__):
            if classes is not None:
                file.write(f"<g id={quoteattr(f'class-{group}')}>\n")
            for place in places:
                colour = "#" + colours[labels[place]].tobytes().hex()
                data = "".join(_rings(outlines, is_round, place))
                file.write(
                    f'<path id="r{labels[place]}" fill="{colour}" stroke="{colour}" d="{data}"/>\n'
                )
            if classes is not None:
                file.write("</g>\n")
        file.write(END)


def _round_vertices(outlines: Outlines, size: tuple[int, ...], greatest_miss: float) -> Mask:
    """The vertices to be replaced by a parabola between the middles of their two sides."""
    vertices = outlines.vertices
    if not (greatest_miss and len(vertices)):
        return np.zeros(len(vertices), np.bool_)
    before, after = neighbours_in_rings(outlines)
    back_x, back_y = (vertices[before] - vertices).T
    ahead_x, ahead_y = (vertices[after] - vertices).T
    # The parabola passes the vertex at a quarter of its height above its two neighbours.
    twice_area = np.abs(back_x * ahead_y - back_y * ahead_x)
    base = np.hypot(ahead_x - back_x, ahead_y - back_y)
    is_gentle = twice_area <= 4 * greatest_miss * base
    # Nothing is rounded on the image's edge, which would leave the ground bare.
    is_inside = ((vertices > 0) & (vertices < size[::-1])).all(axis=1)
    is_round: Mask = is_gentle & is_inside & ~find_junctions(outlines, size)
    return is_round


def _rings(outlines: Outlines, is_round: Mask, polygon: int) -> Iterator[str]:
    first, stop = outlines.polygon_offsets[polygon : polygon + 2]
    for start, end in itertools.pairwise(outlines.ring_offsets[first : stop + 1].tolist()):
        points = outlines.vertices[start:end].tolist()
        yield _ring([complex(*point) for point in points], is_round[start:end].tolist())


def _ring(points: list[complex], is_round: list[bool]) -> str:
    """The last point is the first again. Coordinates are relative, and so short."""
    pen = (points[-2] + points[0]) / 2 if is_round[0] else points[0]
    commands = [f"M{_pair(pen)}"]
    for number, (point, following) in enumerate(itertools.pairwise(points)):
        if not is_round[number]:
            if point != pen:
                commands.append(f"l{_pair(point - pen)}")
            pen = point
            continue
        middle = (point + following) / 2
        if number and is_round[number - 1]:
            # SVG mirrors the last control point in the side's middle, which gives this vertex.
            commands.append(f"t{_pair(middle - pen)}")
        else:
            if number:
                commands.append(f"l{_pair((point - pen) / 2)}")
                pen = (pen + point) / 2
            commands.append(f"q{_pair(point - pen)} {_pair(middle - pen)}")
        pen = middle
    return "".join(commands).replace(" -", "-") + "z"


def _pair(point: complex) -> str:
    """Exact, since all points lie on quarters of a pixel."""
    return f"{point.real:.12g} {point.imag:.12g}"

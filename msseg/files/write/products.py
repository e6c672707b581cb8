"""The images that a job produces, as sources that compute whichever window a writer asks for."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from msseg.arrays import Array, rounded
from msseg.errors import OutputError
from msseg.features.space import Space
from msseg.files import previews
from msseg.files.formats import PNG, Format
from msseg.image.scene import valid_pixels
from msseg.image.source import Picture, Source, opaque
from msseg.regions.statistics import Statistics
from msseg.tiling.boxes import Box, bounded, grown
from msseg.tiling.label_map import LabelMap
from msseg.tiling.workers import spans

PNG_LABELS = 65_535


def recoloured(source: Source, pixels_of: Callable[[Box], Array]) -> Source:
    """The source with new values, in which no valid pixel has become nodata."""
    nodata = source.metadata.nodata
    corner = source.corner()
    needs_source = nodata is not None or corner.alpha is not None or corner.mask is not None

    def window(*box: slice) -> Picture:
        pixels = pixels_of(bounded(box, source.size))
        if not needs_source:
            return Picture(pixels)
        before = source.window(*box)
        if nodata is not None:
            dead = source.metadata.dead_bands
            valid = valid_pixels(pixels, None, nodata, dead)  # None if all are
            if valid is not None:
                was_valid = valid_pixels(before.pixels, None, nodata, dead)
                lost = ~valid if was_valid is None else was_valid & ~valid
                pixels = pixels.copy()
                pixels[lost] = _nudged(pixels[lost], before.pixels[lost], nodata)
        return replace(before, pixels=pixels)

    return replace(source, window=window)


def _nudged(pixels: Array, before: Array, nodata: float) -> Array:
    """Move the values that are nodata one level back towards where they came from."""
    if pixels.dtype.kind == "f":
        return np.where(pixels == nodata, np.nextafter(pixels, before), pixels)
    at_nodata = pixels == nodata
    nudged: Array = pixels + (at_nodata & (before > pixels)) - (at_nodata & (before < pixels))
    return nudged


def painted(source: Source, regions: LabelMap, statistics: Statistics) -> Source:
    dtype = source.dtype
    pieces = spans(regions.count + 1, 2**15)
    colours = np.concatenate(
        [rounded(np.nan_to_num(statistics.of(piece).means), dtype) for piece in pieces]
    )
    return painted_with(source, regions, colours)


def painted_with(source: Source, regions: LabelMap, colours: Array) -> Source:
    """`colours` have a row for each label, in the source's type."""
    dead = source.metadata.dead_bands

    def pixels_of(box: Box) -> Array:
        labels = regions.window(*box)
        pixels = colours.take(labels, axis=0)
        if dead or not labels.all():
            original = source.pixels(*box)
            pixels[..., dead] = original[..., dead]
            np.copyto(pixels, original, where=labels[..., None] == 0)
        return pixels

    return recoloured(source, pixels_of)


def display_colours(source: Source, space: Space, means: Array) -> Array:
    """8-bit sRGB for each row of band values, as a painted PNG would show it."""
    is_picture = source.dtype.char in "BH" and source.bands in (1, 3)
    if is_picture and not source.metadata.measured:
        space = replace(space, shown=np.tile([0, opaque(source.dtype)], (len(space.low), 1)))
    return previews.as_rgb(previews.to_display(means[None], space, view=source.metadata.view)[0])


def preview(
    source: Source,
    space: Space,
    form: Format,
    regions: LabelMap | None = None,
    is_part_of_stack: bool = False,
) -> Source:
    """An 8-bit view, with the outlines of `regions`. Gaps are clear if the format allows."""
    corner = source.corner()
    unmasked = replace(source, user_mask=None)
    has_gaps = corner.alpha is not None or corner.mask is not None
    if source.metadata.nodata is not None or corner.pixels.dtype.kind == "f":
        has_gaps = True
    # ImageJ opens no stack with transparency, and a montage has a ground of paper.
    if is_part_of_stack and source.metadata.animation is None:
        has_gaps = False

    def window(*box: slice) -> Picture:
        scene = unmasked.scene(*box)
        display = previews.to_display(scene.pixels, space, scene.valid, source.metadata.view)
        if regions:
            box = bounded(box, source.size)
            in_plane = grown(box[-2:], source.size[-2:], before=0, after=1)
            display = previews.outlined(display, regions.window(*box[:-2], *in_plane))
        if not (has_gaps and form.has_alpha):
            return Picture(display)
        alpha = np.full(display.shape[:-1], 255, np.uint8)
        return Picture(display, alpha if scene.valid is None else alpha * scene.valid)

    return Source(source.size, window, source.metadata.placement())


def label_image(source: Source, regions: LabelMap, form: Format) -> Source:
    if form == PNG and regions.count > PNG_LABELS:
        raise OutputError(
            f"PNG holds {PNG_LABELS:,} labels, but there are {regions.count:,} regions: "
            "write the labels to .tif or .npy"
        )
    dtype = np.uint16 if form == PNG else np.uint32

    def window(*box: slice) -> Picture:
        return Picture(regions.window(*box)[..., None].astype(dtype))

    metadata = replace(
        source.metadata.placement(), nodata=None if form == PNG else 0, holds_labels=True
    )
    return Source(source.size, window, metadata)


def boundary_image(source: Source, levels_of: Callable[[slice], Array], form: Format) -> Source:
    """Levels from 0 to 1 as float32, or as black to white in the format's deepest type."""
    dtype = np.dtype(form.types[-1] if form.types else np.float32)

    def window(rows: slice, columns: slice) -> Picture:
        levels = levels_of(rows)[:, columns, None] * opaque(dtype)
        return Picture((np.ceil(levels) if form.types else levels).astype(dtype))

    return Source(source.size, window, source.metadata.placement())

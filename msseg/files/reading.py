"""What a reader is told besides the file: the user's choices, and the limits."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from msseg.errors import InputError
from msseg.image.axes import axes_beside, axes_of
from msseg.image.source import Metadata, Source


@dataclass(frozen=True)
class Reading:
    """How to read a file."""

    series: int | None = None  # which of a file's separate images, from 1
    page: int | None = None
    bands: tuple[int, ...] | None = None
    nodata: float | None = None
    axes: str | None = None
    takes_stacks: bool = False  # If not, a file of several images needs `page`.
    threads: int = 1
    # Told a frame's shape and type in the header, whether the file can be read by windows, and any
    # number of frames. It answers whether it should be, or raises to refuse the file.
    admit: Callable[..., bool] = lambda *_: False
    # Given an image whose windows are slow, and its bytes a pixel, it may return a quicker copy.
    unpack: Callable[[Source, int], Source] = lambda source, _: source
    values_only: bool = False  # as for a mask: the stored values, whatever colours show them
    may_be_drawing: bool = False  # as markers may, whose palette then gives the brushes' colours
    sidecar: Metadata | None = None  # what GDAL finds with the files beside the image
    partner: Source | None = None  # the image whose mask, labels or other band this is

    def array_axes(self, shape: tuple[int, ...]) -> str:
        """Of an array that does not name them."""
        return self.axes_like_partner(shape) or axes_of(shape, self.axes, "--axes")

    def axes_like_partner(self, shape: tuple[int, ...]) -> str | None:
        """An array that fits its partner has that image's axes, and may have bands after them."""
        if self.partner is None or self.axes:
            return None
        metadata = self.partner.metadata
        lengths = dict(metadata.stack)
        lengths.update(zip(metadata.leading + "yx", self.partner.size, strict=True))
        stored = {axis: lengths[axis] for axis in metadata.array_axes or lengths if axis in lengths}
        if axes := axes_beside(shape, stored):
            return axes
        without_bands = axes_beside(shape[:-1], stored)
        return without_bands and without_bands + "c"

    def amend(self, metadata: Metadata) -> Metadata:
        """A sidecar overrides the file, and the user overrides both."""
        if beside := self.sidecar:
            metadata = replace(
                metadata,
                geotags=beside.geotags or metadata.geotags,
                bands=beside.bands or metadata.bands,
                measured=beside.measured or metadata.measured,
                nodata=metadata.nodata if beside.nodata is None else beside.nodata,
            )
        return metadata if self.nodata is None else replace(metadata, nodata=self.nodata)

    def orientation(self, stored: int) -> int:
        """A world file places the pixels as they are stored."""
        return 1 if self.sidecar and self.sidecar.geotags else stored

    def page_index(self, count: int) -> int:
        if self.page is None and count > 1:
            raise InputError(f"the file holds {count} images: choose one with --page 1 to {count}")
        if (self.page or 1) > count:
            raise InputError(f"there is no page {self.page}: the file holds {count}")
        return (self.page or 1) - 1

"""What a file says about each of its bands, in terms that no one format owns.

TIFF has no tag of its own for these facts, so GDAL's list of items is read and written here too.
"""

import itertools
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from msseg.arrays import Array
from msseg.records import Record

PRIMARIES = "red", "green", "blue"
# GDAL's roles of items, and the fields of `Band` that hold them.
GDAL_ROLES = {
    "description": "name",
    "colorinterp": "primary",
    "scale": "scale",
    "offset": "offset",
    "unittype": "unit",
}


class Band(Record):
    name: str = ""
    primary: str = ""  # one of PRIMARIES, if the band is that part of a true-colour picture
    # A stored value stands for `value * scale + offset`, in `unit`.
    scale: float = 1.0
    offset: float = 0.0
    unit: str = ""
    # A viewer shows the stored values of `shown_range` in `colours`: 256 reds, greens and blues.
    colours: bytes | None = None
    shown_range: tuple[float, float] | None = None

    @property
    def is_calibrated(self) -> bool:
        return (self.scale, self.offset) != (1, 0)

    @property
    def colour_table(self) -> Array:
        """Of the shape (3, 256). It is grey if the file gives no colours."""
        return np.frombuffer(self.colours or ramp_to((255, 255, 255)), np.uint8).reshape(3, 256)

    @property
    def colour(self) -> bytes:
        """The red, green and blue of the brightest value."""
        return self.colour_table[:, -1].tobytes()


def ramp_to(colour: Iterable[int]) -> bytes:
    """The `colours` of a band that is shown from black to one red, green and blue."""
    return np.linspace(0, list(colour), 256, axis=1).round().astype(np.uint8).tobytes()


def with_facts(bands: Sequence[Band], **facts: Iterable[Any]) -> tuple[Band, ...]:
    """Each keyword is a field of `Band`, with a value for each band. None keeps what is known."""
    for field, values in facts.items():
        pairs = itertools.zip_longest(bands, values)
        bands = [
            replace(band or Band(), **{} if value is None else {field: value})
            for band, value in pairs
        ]
    return tuple(bands) if any(band != Band() for band in bands) else ()


def shared_calibration(bands: Sequence[Band]) -> Band | None:
    """For formats that hold only one scale and offset: the first band, if all have the same."""
    is_shared = len({(band.scale, band.offset) for band in bands}) == 1
    return bands[0] if is_shared and bands[0].is_calibrated else None


def printable(text: object) -> str:
    """XML and a terminal cannot take control characters."""
    return re.sub("[\0-\x1f\x7f\ud800-\udfff\ufffe\uffff]", "\ufffd", str(text))


def from_gdal_items(xml: str) -> tuple[Band, ...]:
    import html

    found: dict[int, dict[str, Any]] = {}
    items = re.findall(r'(?:sample|channel)="(\d{1,5})" role="(\w+)">(.*?)</Item>', xml)
    for number, role, escaped in items:
        value: Any = html.unescape(html.unescape(escaped))  # GDAL escapes twice.
        if role in ("scale", "offset"):
            value = float(value.replace(",", "."))
            is_known = math.isfinite(value) and (role, value) != ("scale", 0)
        elif role == "colorinterp":
            value = value.lower()
            is_known = value in PRIMARIES
        else:
            is_known = role in GDAL_ROLES
        if is_known:
            found.setdefault(int(number), {})[GDAL_ROLES[role]] = value
    return tuple(Band(**found.get(number, {})) for number in range(max(found, default=-1) + 1))


def to_gdal_items(bands: Sequence[Band], are_pages: bool) -> str:
    """GDAL knows only the samples of one page, so it passes over items for a `channel`."""
    import html

    place = "channel" if are_pages else "sample"
    items = []
    for (number, band), (role, field) in itertools.product(enumerate(bands), GDAL_ROLES.items()):
        value = getattr(band, field)
        if value != getattr(Band, field):
            text = printable(value.title() if field == "primary" else value)
            text = html.escape(html.escape(text, quote=False), quote=False)
            items.append(
                f'<Item name="{role.upper()}" {place}="{number}" role="{role}">{text}</Item>'
            )
    return f"<GDALMetadata>{''.join(items)}</GDALMetadata>" if items else ""

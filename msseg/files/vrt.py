"""The files that a VRT is made of."""

from pathlib import Path
from xml.etree import ElementTree

from msseg.errors import InputError
from msseg.files.magic import gdal_driver


def local_parts(path: Path) -> set[Path]:
    """Refuses all others: GDAL would fetch URLs, and fill in missing files with zeros."""
    parts = set()
    waiting = [path.resolve()]
    while waiting:
        for name, part in _named_by(waiting.pop()):
            if "://" in name or not part.is_file():
                raise InputError(f"the VRT names {name}, which is not a local file")
            if part not in parts:
                parts.add(part)
                with part.open("rb") as file:
                    start = file.read(256)
                if gdal_driver(start) == "VRT":
                    waiting.append(part)
                elif start.lstrip(b"\xef\xbb\xbf \t\r\n").startswith((b"<", b"{")):
                    raise InputError(f"the VRT names {name}, which describes data held elsewhere")
    return parts


def _named_by(path: Path) -> list[tuple[str, Path]]:
    found = []
    for element in ElementTree.parse(path).iter():
        fields = {key.lower(): value for key, value in element.attrib.items()}
        fields[element.tag.lower()] = element.text or ""
        folder = Path() if fields.get("relativetovrt", "0") == "0" else path.parent
        names = (
            fields[key].strip() for key in ("sourcefilename", "sourcedataset") if key in fields
        )
        found += [(name, (folder / name).resolve()) for name in names]
    return found

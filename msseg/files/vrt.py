"""The files that a VRT is made of."""

from pathlib import Path
from xml.etree import ElementTree

from msseg.errors import InputError
from msseg.files.magic import is_vrt


def local_parts(path: Path) -> set[Path]:
    """At any depth. Refuses all others: GDAL would fetch URLs, and fill in missing files."""
    parts = set()
    waiting = [path.resolve()]
    while waiting:
        for name, part in _named_by(waiting.pop()):
            if "://" in name or not part.is_file():
                raise InputError(f"the VRT names {name}, which is not a local file")
            if part not in parts:
                parts.add(part)
                waiting.append(part)
    return parts


def _named_by(path: Path) -> list[tuple[str, Path]]:
    with path.open("rb") as file:
        if not is_vrt(file.read(1024)):  # GDAL looks as far as this.
            return []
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

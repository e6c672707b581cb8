"""Which file a name stands for, which files belong to it, and which in a folder are images.

A sidecar is a file that GDAL or SQLite keeps beside another, and reads as part of it.
"""

import contextlib
import functools
import os
import unicodedata
from collections.abc import Collection, Hashable, Iterator
from pathlib import Path

from msseg.errors import SettingError
from msseg.files import formats
from msseg.files.formats import extension, is_store

SHAPEFILE_PARTS = ".shx", ".dbf", ".prj", ".cpg"
# These follow the whole name, as in labels.tif.ovr: overviews, metadata, masks and journals.
IMAGE_ENDINGS = (".ovr", ".aux.xml", ".msk", ".msk.ovr", ".ovr.aux.xml", ".msk.aux.xml")
GEOPACKAGE_ENDINGS = ("-wal", "-shm", "-journal", ".aux.xml")


def resolved(name: str | Path) -> Path:
    """The file that writing to `name` would replace, even by a detour such as `absent/../a.png`."""
    return Path(os.path.realpath(name))  # Path.resolve can raise an error on a loop of links


def identity(name: str | Path) -> Hashable:
    """The same for all names of a file, whether it exists yet or not."""
    return _identity(resolved(name))


def _identity(path: Path) -> Hashable:
    with contextlib.suppress(OSError):
        status = path.stat()
        if status.st_ino:  # Some network and cloud drives give every file the number 0.
            return status.st_dev, status.st_ino
    if path == path.parent:
        return path
    # Only the name is left to go by. The disk may ignore case, so we do too.
    return _identity(path.parent), unicodedata.normalize("NFC", path.name).casefold()


def is_taken(output: str) -> bool:
    """Whether an output exists. Anything in its place that is not of its kind is refused."""
    path = resolved(output)
    if not os.path.lexists(path):
        return False
    if not is_replaceable(output, path):
        raise SettingError(f"{output} exists, and is not a plain file")
    return True


def is_replaceable(output: str, path: Path) -> bool:
    """A folder is only ever replaced if both it and the output are Zarr stores."""
    return os.path.isfile(path) or (extension(output).lower() == ".zarr" and is_store(path))


def shapefile_parts(name: str) -> list[Path]:
    """The files beside a shapefile that belong to it."""
    if extension(name).lower() != ".shp":
        return []
    endings = (cased for ending in SHAPEFILE_PARTS for cased in (ending, ending.upper()))
    return [path for path in map(Path(name).with_suffix, endings) if os.path.isfile(path)]


def is_sidecar(name: str) -> bool:
    return name.lower().endswith(_all_endings())


@functools.cache
def _all_endings() -> tuple[str, ...]:
    worlds = (ending for suffix in formats.READABLE for ending in _world_suffixes(suffix))
    return *IMAGE_ENDINGS, *GEOPACKAGE_ENDINGS, *worlds, ".prj"


def sidecars_of(name: str) -> list[Path]:
    """The sidecars that a file has."""
    return [found for path in _places(name) for found in _attached(path) + world_files(path)]


def stale_sidecars(outputs: Collection[str]) -> list[Path]:
    """The sidecars that would describe old content, once these outputs are written."""
    written = [path for name in outputs for path in _places(name)]
    stale = []
    for path in written:
        suffix = path.suffix.lower()
        if suffix in formats.READABLE or formats.POLYGONS.get(suffix) == formats.GEOPACKAGE:
            stale += _attached(path)
        # A world file without its image was most likely put there for the new one.
        if suffix in formats.READABLE and os.path.exists(path):
            stale += [world for world in world_files(path) if not _is_shared(world, written)]
    return list(dict.fromkeys(stale))


def _places(name: str) -> list[Path]:
    """A link has sidecars of its own, besides those of the file that it points to."""
    path = Path(name)
    return list(dict.fromkeys([resolved(path.parent) / path.name, resolved(path)]))


def _attached(path: Path) -> list[Path]:
    is_package = formats.POLYGONS.get(path.suffix.lower()) == formats.GEOPACKAGE
    return existing(str(path), GEOPACKAGE_ENDINGS if is_package else IMAGE_ENDINGS)


def world_files(image: Path) -> list[Path]:
    return existing(str(image.parent / image.stem), _world_suffixes(image.suffix))


def _world_suffixes(image_suffix: str) -> tuple[str, ...]:
    """GDAL looks for the world file of a.png under the names a.pgw, a.pngw and a.wld."""
    suffix = image_suffix.lower()
    return (f"{suffix[:2]}{suffix[-1]}w", f"{suffix}w", ".wld") if suffix else (".wld",)


def envi_headers(data: Path) -> list[Path]:
    """GDAL looks for the header of a.dat under the names a.hdr and a.dat.hdr."""
    return existing(str(data.parent / data.stem), [".hdr", f"{data.suffix}.hdr"])


def _is_shared(world: Path, written: list[Path]) -> bool:
    """Whether the world file also places an image that stays, as a.wld does a.png and a.jpg."""
    suffixes = [s for s in formats.READABLE if world.suffix.lower() in _world_suffixes(s)]
    replaced = {str(path).casefold() for path in written}
    images = existing(str(world.parent / world.stem), suffixes)
    return any(str(image).casefold() not in replaced for image in images)


def existing(start: str, endings: Collection[str]) -> list[Path]:
    """GDAL tries each ending in both cases."""
    names = (start + cased for ending in endings for cased in (ending, ending.upper()))
    return [Path(name) for name in names if os.path.isfile(name)]


def list_folder(folder: str, recursive: bool) -> tuple[list[Path], list[Path]]:
    """The images, and the other files. Hidden files and sidecars are in neither list."""
    images: list[Path] = []
    others: list[Path] = []
    for path in _walk(folder, recursive):
        suffix = formats.extension(path).lower()
        if suffix in formats.READABLE or (suffix in formats.RAW and envi_headers(path)):
            images.append(path)
        elif not is_sidecar(path.name):
            others.append(path)
    return images, others


def _walk(top: str, recursive: bool) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise SettingError(f"cannot list {error.filename}: {error.strerror}")

    for folder, subfolders, names in os.walk(top, onerror=refuse):
        stores = {name for name in subfolders if formats.is_store(Path(folder, name))}
        subfolders[:] = sorted(n for n in set(subfolders) - stores if recursive and n[0] != ".")
        yield from (Path(folder, name) for name in sorted([*names, *stores]) if name[0] != ".")

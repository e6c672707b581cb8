"""Find the images in a folder."""

import os
from collections.abc import Iterator
from pathlib import Path

from msseg.errors import SettingError
from msseg.files import formats
from msseg.files.sidecar_names import envi_headers, is_sidecar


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

"""Refuse, before any work, to write outputs that would harm an input."""

import contextlib
import os
from collections.abc import Collection, Iterable
from pathlib import Path

from msseg.errors import MssegError, SettingError, load_extra
from msseg.files.formats import STORE_MARKS, extension, is_store
from msseg.files.magic import TIFF_MAGIC, decoding, has_own_reader
from msseg.files.safety.related import (
    identity,
    is_taken,
    resolved,
    shapefile_parts,
    sidecars_of,
    stale_sidecars,
)


def protect_inputs(inputs: Iterable[str], outputs: Collection[str], overwrite: bool) -> None:
    """`inputs` are the images, tables and masks. Their parts and sidecars are protected too."""
    read = list(dict.fromkeys(inputs))
    stale = stale_sidecars(outputs) if overwrite else []
    taken = [name for name in outputs if is_taken(name)]
    # Looking into every input of a large batch is slow, and only files that exist can be lost.
    if stale or taken:
        read += [str(part) for name in read for part in parts_of(name)]
        read += [str(sidecar) for name in read for sidecar in sidecars_of(name)]
    protected = set(map(identity, read))
    for name in outputs:
        if identity(name) in protected:
            raise SettingError(f"{name} is an input, and inputs are never overwritten")
    _protect_stores(read, outputs)
    for name in taken if overwrite else ():
        require_only_an_image(name)
    for sidecar in stale:
        if identity(sidecar) in protected:
            raise SettingError(
                f"{sidecar} is an input, but would be removed as the sidecar of an output: "
                "give the output another name"
            )


def parts_of(name: str) -> list[Path]:
    """The files that are opened to read a file, such as those of a VRT or of an OME-TIFF."""
    if not os.path.isfile(name):  # A pipe must stay unread.
        return []
    path = Path(name)
    with contextlib.suppress(MssegError), decoding():  # A bad file is reported in its turn.
        with path.open("rb") as file:
            is_ours = has_own_reader(file)
            is_tiff = file.read(4) in TIFF_MAGIC
        if is_tiff:
            from msseg.files.read.tiff import files_of
        elif is_ours:
            return []
        else:
            from msseg.files.read.gdal import files_of
        return shapefile_parts(name) or files_of(path)
    return []


def require_only_an_image(output: str) -> None:
    """A Zarr store is replaced as a whole, so it must hold one image and nothing else."""
    if not is_store(output):
        return
    with decoding():
        node = load_extra("zarr", "stacks", "OME-Zarr").open(resolved(output), mode="r")
        images = node.attrs.get("ome", node.attrs).get("multiscales", [])[:1]
        own = {level["path"].split("/")[0] for image in images for level in image["datasets"]}
    is_array = hasattr(node, "shape")
    for entry in sorted(path.name for path in Path(output).iterdir()):
        is_chunk = is_array and not entry.strip("c.0123456789")
        if not (entry in own or entry in STORE_MARKS or entry.startswith(".") or is_chunk):
            raise SettingError(
                f"{output} holds more than one image, and --overwrite would delete its {entry}: "
                "give the output another name"
            )


def _protect_stores(inputs: list[str], outputs: Collection[str]) -> None:
    """A Zarr store is a folder, so a name may lie inside it."""
    read = {identity(name): name for name in inputs if is_store(name)}
    written = {identity(name): name for name in outputs if extension(name).lower() == ".zarr"}
    for names, stores in (outputs, read | written), (inputs, written):
        for name in names if stores else ():
            for folder in resolved(name).parents:
                if store := stores.get(identity(folder)):
                    raise SettingError(f"{name} lies inside {store}: give the output another name")

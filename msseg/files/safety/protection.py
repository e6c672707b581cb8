"""Refuse, before any work, to write outputs that would harm an input."""

from collections.abc import Collection, Iterable

from msseg.errors import SettingError
from msseg.files.formats import extension, is_store
from msseg.files.safety.identity import identity, is_taken, resolved, with_parts
from msseg.files.sidecar_names import sidecars_of, stale_sidecars


def protect_inputs(inputs: Iterable[str], outputs: Collection[str], overwrite: bool) -> None:
    """`inputs` are the images, tables and masks. Their parts and sidecars are protected too."""
    read = list(dict.fromkeys(inputs))
    stale = stale_sidecars(outputs) if overwrite else []
    taken = [name for name in outputs if is_taken(name)]
    # Looking into every input of a large batch is slow, and only files that exist can be lost.
    if stale or taken:
        read = with_parts(read)
        read += [str(sidecar) for name in read for sidecar in sidecars_of(name)]
    protected = set(map(identity, read))
    for name in outputs:
        if identity(name) in protected:
            raise SettingError(f"{name} is an input, and inputs are never overwritten")
    _protect_stores(read, outputs)
    for sidecar in stale:
        if identity(sidecar) in protected:
            raise SettingError(
                f"{sidecar} is an input, but would be removed as the sidecar of an output: "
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

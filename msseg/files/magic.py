"""Tell formats apart by their first bytes, and damaged files from whole ones."""

import contextlib
import struct
from collections.abc import Iterator

from msseg.errors import InputError, MssegError

TIFF_MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
NPY_MAGIC = b"\x93NUMPY"
GDAL_DRIVERS = {
    b"\0\0\0\x0cjP  ": "JP2OpenJPEG",
    b"\xffO\xffQ": "JP2OpenJPEG",
    b"<VRTDataset": "VRT",
}


def gdal_driver(start: bytes) -> str | None:
    """The driver for a file that only GDAL reads."""
    if start.startswith(b"<?xml"):
        start = start.partition(b"?>")[2].lstrip()
    return next((name for magic, name in GDAL_DRIVERS.items() if start.startswith(magic)), None)


@contextlib.contextmanager
def decoding() -> Iterator[None]:
    """Decoders report damage with exceptions of every class."""
    try:
        yield
    except (MssegError, MemoryError):
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.strerror and error.filename:
            raise InputError(error.strerror.lower()) from error
        cause = (
            ""
            if isinstance(error, struct.error | LookupError)
            else f" ({error.__cause__ or error})"
        )
        raise InputError(f"the file is damaged or cut short{cause}") from error

"""Write .npy files so that a full disk is an error."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np

from msseg.arrays import Array


def save_npy(path: Path, array: Array) -> None:
    """Like `np.save`, but raises OSError unless every byte was written."""
    with path.open("wb") as file:
        # Given a real file, numpy writes through a C stream and can miss that its last flush
        # failed. Given only `write`, it sends 16 MiB at a time through Python, which checks.
        np.save(SimpleNamespace(write=file.write), array, allow_pickle=False)

"""Find the separate objects in an array."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from msseg.api.stacks import Stack
from msseg.arrays import Array
from msseg.axes import axes_of
from msseg.engine.executors import Threads
from msseg.engine.store import Store
from msseg.errors import InputError
from msseg.object_settings import ObjectSettings
from msseg.objects.pipeline import find_in_scene
from msseg.objects.plan import plan_objects
from msseg.scene import Scene
from msseg.settings import Settings
from msseg.workers import Workers


def find_objects(
    image: ArrayLike,
    *,
    mask: ArrayLike | None = None,
    axes: str | None = None,
    spacing: str | Sequence[float] | None = None,
    bands: Sequence[int] | None = None,
    diameter: float | str | None = None,
    dark: bool | None = None,
    min_size: int | str | None = None,
    max_size: int | str | None = None,
    exclude_border: bool = False,
    space: str | None = None,
    nodata: float | None = None,
    threads: int | None = None,
) -> Array:
    """Label separate things on a background, such as nuclei, and split those that touch.

    Parameters
    ----------
    image : (rows, columns) or (rows, columns, bands) array of any real type, or a stack with `axes`
    mask : array, optional
        True where a pixel is valid. NaN, infinite and `numpy.ma` masked pixels are invalid too.
    axes : str, optional
        A letter for each axis, such as "zyx" or "tcyx": T for frames, Z for planes, C for bands.
        Frames are treated alone, but share one diameter and one contrast.
    spacing : str or tuple, optional
        The step along each spatial axis, such as "2,0.5,0.5um" or (4, 1, 1).
    bands : sequence of int, optional
        The bands to detect in, counted from 1. By default all are mixed.
    diameter : float or str, optional
        Of a typical object, in pixels along X, or such as "10um". By default it is measured.
    dark : bool, optional
        Whether the objects are darker than the background. By default the image decides.
    min_size, max_size : int or str, optional
        Smaller and larger objects are discarded. In pixels or voxels, or such as "50um2" or "1%".
    exclude_border : bool, default False
        Discard the objects that touch a side of the image, a face of a volume or an invalid area.
    space : "luv", "bands" or "raw", optional
        Three bands count as the colours of a picture. "bands" or "raw" says that they are channels.
    nodata : float, optional
        The value that marks invalid pixels.
    threads : int, optional
        By default all usable cores. The result is the same for any number.

    Returns
    -------
    labels : int32 array with the image's axes, without its bands
        The background and invalid pixels are 0. The objects of each frame are connected, and are
        numbered from 1 in raster order of their first pixels.

    Examples
    --------
    >>> rows, columns = np.ogrid[:100, :100]
    >>> image = np.hypot(rows - 50, abs(columns - 50) - 9) < 10  # two discs that overlap
    >>> int(msseg.find_objects(image).max())
    2
    """
    settings = Settings(axes=axes, spacing=spacing, space=space, nodata=nodata, threads=threads)
    wanted = ObjectSettings(
        diameter=diameter,
        dark=dark,
        min_size=min_size,
        max_size=max_size,
        exclude_border=exclude_border,
    )
    stack = Stack.of(image if bands is None else _chosen(image, bands, settings), mask, settings)
    stack = replace(stack, scene=replace(stack.scene, measured=space not in (None, "luv")))
    workers = Workers.of(threads)
    plan = plan_objects(stack.layout, stack.scene.part, settings, wanted, workers)

    def labels_of(scene: Scene) -> Array:
        store = Store.of_one_block(scene.size)
        return find_in_scene(scene.part, plan, store, Threads(workers)).window()

    return stack.map(labels_of)


def _chosen(image: ArrayLike, bands: Sequence[int], settings: Settings) -> Array:
    """The image with only these bands."""
    pixels = np.asanyarray(image)
    axis = axes_of(pixels.shape, settings.given_axes, "axes").find("c")
    count = pixels.shape[axis] if axis >= 0 else 1
    numbers = list(bands) if np.iterable(bands) else []
    if not numbers or not all(isinstance(n, Integral) and 1 <= n <= count for n in numbers):
        raise InputError(f"bands must be a list of numbers from 1 to {count}, not {bands!r}")
    return pixels.take([number - 1 for number in numbers], axis) if axis >= 0 else pixels

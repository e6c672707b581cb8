"""The mean shift step: what a neighbour weighs, and what it adds to the window's sums.

Every solver, window shape and band count goes through `add_neighbour`.

The step is from Fukunaga and Hostetler, "The estimation of the gradient of a density function, with
applications in pattern recognition", IEEE Transactions on Information Theory 21, 1975. Its kernels
and weights are from Cheng, "Mean shift, mode seeking, and clustering", IEEE TPAMI 17(8), 1995.
"""

from typing import Any, NamedTuple

from msseg.jit.compiling import Variant, inlined
from msseg.jit.vectors import Vector, at_least, at_most, fma, splat, where
from msseg.settings import KERNELS

EPANECHNIKOV = KERNELS.index("epanechnikov")
BIWEIGHT = KERNELS.index("biweight")
GAUSSIAN = KERNELS.index("gaussian")
BIWEIGHT_DENSITY = len(KERNELS)  # no window's kernel, but the biweight's k
SOFT_FLAT = len(KERNELS) + 1  # the flat window over pools, which may lie partly inside it
SPATIAL_RIM = 0.25  # in bandwidths: the width of its rim, which is about that of a pool
COLOUR_RIM = 0.2
GAUSSIAN_CUT = 9  # in squared bandwidths: 3σ, where the weight has fallen to 1%
TINY_WEIGHT = 1e-30  # added to a divisor, so that an empty window's shift is 0 and not NaN


class Window(NamedTuple):
    """The squared bandwidths, as numbers of the kernel's own precision."""

    spatial: Any
    colour: Any


@inlined
def _gaussian(squared: Vector) -> Vector:
    """exp(-squared / 2) up to 18, as the 16th power of a Taylor series."""
    x = squared * (-1 / 32)  # a 16th of the exponent, small enough for seven terms
    power = fma(fma(fma(x, 1 / 720, 1 / 120), x, 1 / 24), x, 1 / 6)
    power = fma(fma(fma(power, x, 1 / 2), x, 1), x, 1)
    power = power * power
    power = power * power
    power = power * power
    return power * power


@inlined
def _share_inside(squared: Vector, squared_bandwidth: float, rim: float) -> Vector:
    """A half at one bandwidth, falling from 1 to 0 across the rim."""
    slope = 0.5 / rim
    return at_least(at_most(fma(squared, -slope / squared_bandwidth, 0.5 + slope), 1), 0)


@inlined
def squared_distances(variant: Variant, offset: Vector) -> tuple[Vector, Vector]:
    """In space, and in colour."""
    # -0.0 lets LLVM drop the first addition. Columns go first since an image's row shares them.
    spatial = colour = splat(variant, -0.0)
    for axis in range(variant.spatial - 1, -1, -1):
        spatial = fma(offset[axis], offset[axis], spatial)
    for axis in range(variant.spatial, variant.dimensions):
        colour = fma(offset[axis], offset[axis], colour)
    return spatial, colour


@inlined
def add_neighbour(
    variant: Variant, window: Window, offset: Vector, mass: Vector, sums: Vector
) -> Vector:
    """Add the weighted `offset` from the window's centre to `sums`, and return the weight."""
    spatial, colour = squared_distances(variant, offset)
    cut = 1
    weight = splat(variant, mass)
    if variant.profile == BIWEIGHT:
        weight = weight * fma(spatial, -1 / window.spatial, 1) * fma(colour, -1 / window.colour, 1)
    elif variant.profile == BIWEIGHT_DENSITY:
        taper = fma(spatial, -1 / window.spatial, 1)
        weight = weight * taper * taper
    elif variant.profile == GAUSSIAN:
        cut = GAUSSIAN_CUT
        weight = weight * _gaussian(fma(spatial, 1 / window.spatial, colour * (1 / window.colour)))
    if variant.profile == SOFT_FLAT:
        weight = weight * _share_inside(spatial, window.spatial, SPATIAL_RIM)
        weight = weight * _share_inside(colour, window.colour, COLOUR_RIM)
    else:
        weight = where((spatial < cut * window.spatial) & (colour < cut * window.colour), weight)

    for axis in range(variant.dimensions):
        sums[axis] = fma(weight, offset[axis], sums[axis])
    return weight

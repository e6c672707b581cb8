"""What each position means in the tree's arrays: cues, their sums, and the network's features.

Each table is a named tuple of positions, which kernels read as constants: `sums[REGION_SUM.area]`.
Its last field, `end`, is the length of the whole. weights.npy is fitted to the features in this
order. Blurs are by a σ in cells of the thumbnail.
"""

import itertools
import math
from typing import NamedTuple, TypeVar

import numpy as np

Positions = TypeVar("Positions", bound=NamedTuple)

COLOUR_CHANNELS = 3  # lightness, u and v, which stay side by side in every table


def _numbered(table: type[Positions], **widths: int) -> Positions:
    """Give each field its position. Those in `widths` start a run of so many positions."""
    lengths = [widths.get(name, 1) for name in table._fields[:-1]]
    # Not Python's integers, for each value of which numba would compile a helper again.
    return table._make(map(np.intp, itertools.accumulate(lengths, initial=0)))


class BorderCue(NamedTuple):
    """The cues that are averaged along a border."""

    relative_fine_slope: int  # the fine slope over the busyness
    fine_slope: int  # of the colour at σ 0.7
    medium_light_slope: int  # of the lightness at σ 1.5
    medium_chroma_slope: int
    coarse_light_slope: int  # at σ 3
    coarse_chroma_slope: int
    broad_light_slope: int  # at σ 6
    broad_chroma_slope: int
    relative_coarse_slope: int  # the slope of the colour at σ 3, over its mean nearby
    busyness: int  # the mean fine slope nearby
    coherence: int  # how far nearby slopes share one direction
    detail: int  # the difference between the lightness at σ 0.7 and at σ 1.5
    log_fine_slope: int  # made positive
    roughness_slope: int  # the slope of the mean log detail nearby
    grain_slope: int  # how fast the texture's direction changes
    weber_contrast: int  # the medium lightness slope over the lightness
    end: int


BORDER_CUE = _numbered(BorderCue)


class RegionCue(NamedTuple):
    """The cues that are averaged over a region."""

    lightness: int
    u: int  # the first chroma channel
    v: int
    lightness_squared: int  # for the variance of the lightness
    chroma_squared: int  # u² + v², for the variance of the chroma
    log_fine_slope: int  # of the colour at σ 0.7
    coherence: int
    coarse_slope: int  # of the colour at σ 3
    end: int


REGION_CUE = _numbered(RegionCue)

# The histograms that are counted over a region, with their bins along each axis.
HISTOGRAMS = {
    "lightness": (24,),
    "u": (20,),
    "v": (20,),
    "standard colour": (6, 7, 7),  # the colour, standardised for each image
    "chromaticity": (9, 9),  # the chroma over the lightness
    "roughness": (12,),  # the mean log detail nearby
    "busyness": (10, 8),  # the lightness, and the mean log fine slope nearby
    "grain": (4, 6),  # the texture's direction and strength
    "pattern": (3, 3, 3, 3),  # whether each neighbour is darker, alike or lighter
}
HISTOGRAM_COUNT = len(HISTOGRAMS)
# The bins are numbered through all histograms. These are each one's first, and then their number.
FIRST_BINS = tuple(itertools.accumulate(map(math.prod, HISTOGRAMS.values()), initial=0))
BIN_COUNT = FIRST_BINS[-1]


class BorderSum(NamedTuple):
    """A border's sums over its pixel edges, divided by the root of the image's valid area."""

    length: int  # the number of pixel edges
    cues: int  # a run of `BorderCue`
    alignment: int  # the share of the colour's slope that points across the border
    # From here on, the sums have a sign. They run from the border's first region to its second.
    lightness_step: int  # the change across the border
    u_step: int
    v_step: int
    normal_across: int  # the rightward part of the border's normal
    normal_down: int
    end: int


BORDER_SUM = _numbered(BorderSum, cues=BORDER_CUE.end)
# A region's rim is all of its borders together. It keeps only their sums up to the fine slope.
RIM_SUMS = BORDER_SUM.cues + BORDER_CUE.fine_slope + 1


class RegionSum(NamedTuple):
    """A region's sums over its pixels, divided by the image's valid area."""

    area: int
    frame: int  # its length along the image's frame, in the unit of a border's length
    row: int  # the place from -0.5 at the top to 0.5 at the bottom
    column: int  # and from the left to the right
    radius_squared: int  # row² + column²
    cues: int  # a run of `RegionCue`
    bins: int  # a run of all the histograms' bins
    end: int


REGION_SUM = _numbered(RegionSum, cues=REGION_CUE.end, bins=BIN_COUNT)
# Where each cue lies among a region's sums.
CUE_SUM = RegionCue._make(REGION_SUM.cues + position for position in REGION_CUE)


class RegionFeature(NamedTuple):
    """The features that describe each of the two regions alone."""

    area: int  # log of its share of the image
    shared_rim: int  # root of the share of its rim that this border makes up
    frame: int  # root of the share of its outline that lies on the image's frame
    raggedness: int  # log of its rim's length squared, over its area
    rim_relative_slope: int  # log of the relative fine slope on its rim
    rim_slope: int  # log of the fine slope on its rim
    lightness_variance: int  # log of it
    chroma_variance: int  # log of it
    fine_slope: int  # mean of the log fine slope inside it
    coherence: int  # mean coherence inside it
    coarse_slope: int  # log of the mean slope of its colour at σ 3
    radius: int  # root mean square distance from the image's centre
    lightness: int  # the mean colour, squashed to lie between -1 and 1
    u: int
    v: int
    end: int


REGION_FEATURE = _numbered(RegionFeature)


class Feature(NamedTuple):
    """The network's inputs: what it knows of two adjacent regions and of their border."""

    border_length: int  # log of it
    lightness_distance: int  # log of the gap between the mean lightnesses
    chroma_distance: int  # log of the distance between the mean chromas
    centre_distance: int  # log of the distance between the centres
    lightness_step: int  # log of the mean step across the border
    chroma_step: int  # likewise
    straightness: int  # the length of the border's mean normal
    alignment: int  # the share of the colour's slope that points across the border
    joint_lightness: int  # the mean lightness of both regions, over 50
    border_cues: int  # a run: the log of the mean of each `BorderCue`
    smaller_region: int  # a run of `RegionFeature`
    larger_region: int  # likewise
    histogram_distances: int  # a run: the root of χ² for each of HISTOGRAMS
    end: int


FEATURE = _numbered(
    Feature,
    border_cues=BORDER_CUE.end,
    smaller_region=REGION_FEATURE.end,
    larger_region=REGION_FEATURE.end,
    histogram_distances=HISTOGRAM_COUNT,
)

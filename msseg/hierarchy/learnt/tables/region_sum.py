"""A region's sums over its pixels, divided by the image's valid area."""

from msseg.hierarchy.learnt.tables import histogram, region_cue
from msseg.hierarchy.learnt.tables.table import Table

TABLE = Table()
AREA = TABLE.add("area", "share of the image")
FRAME = TABLE.add("frame", "length along the image's frame, in the unit of a border's length")
ROW = TABLE.add("row", "place from -0.5 at the top to 0.5 at the bottom")
COLUMN = TABLE.add("column", "place from -0.5 at the left to 0.5 at the right")
RADIUS_SQUARED = TABLE.add("radius squared", "row² + column²")
CUES = TABLE.include(region_cue.TABLE)
BINS = TABLE.end  # the histograms follow
COUNT = BINS + histogram.BIN_COUNT

LIGHTNESS = CUES + region_cue.LIGHTNESS
U = CUES + region_cue.U
V = CUES + region_cue.V
LIGHTNESS_SQUARED = CUES + region_cue.LIGHTNESS_SQUARED
CHROMA_SQUARED = CUES + region_cue.CHROMA_SQUARED
LOG_FINE_SLOPE = CUES + region_cue.LOG_FINE_SLOPE
COHERENCE = CUES + region_cue.COHERENCE
COARSE_SLOPE = CUES + region_cue.COARSE_SLOPE

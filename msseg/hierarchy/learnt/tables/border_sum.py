"""A border's sums over its pixel edges, divided by the root of the image's valid area."""

from msseg.hierarchy.learnt.tables import border_cue
from msseg.hierarchy.learnt.tables.table import Table

TABLE = Table()
LENGTH = TABLE.add("length", "number of pixel edges")
CUES = TABLE.include(border_cue.TABLE)
ALIGNMENT = TABLE.add("alignment", "share of the colour's slope that points across the border")
FIRST_SIGNED = TABLE.end  # From here on, sums run from the border's first region to its second.
LIGHTNESS_STEP = TABLE.add("lightness step", "change of lightness across the border")
U_STEP = TABLE.add("u step", "change of u across the border")
V_STEP = TABLE.add("v step", "change of v across the border")
NORMAL_ACROSS = TABLE.add("normal across", "rightward part of the border's normal")
NORMAL_DOWN = TABLE.add("normal down", "downward part of the border's normal")
COUNT = TABLE.end

# A region's rim is all of its borders together. It keeps only these first sums.
RELATIVE_FINE_SLOPE = CUES + border_cue.RELATIVE_FINE_SLOPE
FINE_SLOPE = CUES + border_cue.FINE_SLOPE
RIM_COUNT = FINE_SLOPE + 1

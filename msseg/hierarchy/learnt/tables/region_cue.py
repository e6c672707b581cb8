"""The cues that are averaged over a region."""

from msseg.hierarchy.learnt.tables.table import Table

TABLE = Table()
LIGHTNESS = TABLE.add("lightness", "first colour channel")
U = TABLE.add("u", "first chroma channel")
V = TABLE.add("v", "second chroma channel")
LIGHTNESS_SQUARED = TABLE.add("lightness squared", "for the variance of the lightness")
CHROMA_SQUARED = TABLE.add("chroma squared", "u² + v², for the variance of the chroma")
LOG_FINE_SLOPE = TABLE.add("log fine slope", "logarithm of the colour's slope at σ 0.7")
COHERENCE = TABLE.add("coherence", "how far nearby slopes share one direction")
COARSE_SLOPE = TABLE.add("coarse slope", "slope of the colour at σ 3")
COUNT = TABLE.end

COLOUR_CHANNELS = 3  # lightness, u and v, which stay side by side in every table

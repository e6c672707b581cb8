"""The cues that are averaged along a border. Blurs are by a σ in cells of the thumbnail."""

from msseg.hierarchy.learnt.tables.table import Table

TABLE = Table()
RELATIVE_FINE_SLOPE = TABLE.add("relative fine slope", "fine slope over busyness")
FINE_SLOPE = TABLE.add("fine slope", "slope of the colour at σ 0.7")
MEDIUM_LIGHT_SLOPE = TABLE.add("medium lightness slope", "slope of the lightness at σ 1.5")
MEDIUM_CHROMA_SLOPE = TABLE.add("medium chroma slope", "slope of the chroma at σ 1.5")
COARSE_LIGHT_SLOPE = TABLE.add("coarse lightness slope", "slope of the lightness at σ 3")
COARSE_CHROMA_SLOPE = TABLE.add("coarse chroma slope", "slope of the chroma at σ 3")
BROAD_LIGHT_SLOPE = TABLE.add("broad lightness slope", "slope of the lightness at σ 6")
BROAD_CHROMA_SLOPE = TABLE.add("broad chroma slope", "slope of the chroma at σ 6")
RELATIVE_COARSE_SLOPE = TABLE.add(
    "relative coarse slope", "slope of the colour at σ 3, over its mean nearby"
)
BUSYNESS = TABLE.add("busyness", "mean fine slope nearby")
COHERENCE = TABLE.add("coherence", "how far nearby slopes share one direction")
DETAIL = TABLE.add("detail", "difference between the lightness at σ 0.7 and at σ 1.5")
LOG_FINE_SLOPE = TABLE.add("log fine slope", "logarithm of the fine slope, made positive")
ROUGHNESS_SLOPE = TABLE.add("roughness slope", "slope of the mean log detail nearby")
GRAIN_SLOPE = TABLE.add("grain slope", "how fast the texture's direction changes")
WEBER_CONTRAST = TABLE.add("Weber contrast", "medium lightness slope over the lightness")
COUNT = TABLE.end

"""The features that describe each of the two regions alone."""

from msseg.hierarchy.learnt.tables.table import Table

TABLE = Table()
AREA = TABLE.add("area", "log of its share of the image")
SHARED_RIM = TABLE.add("shared rim", "root of the share of its rim that this border makes up")
FRAME = TABLE.add("frame", "root of the share of its outline that lies on the image's frame")
RAGGEDNESS = TABLE.add("raggedness", "log of its rim's length squared, over its area")
RIM_RELATIVE_SLOPE = TABLE.add("rim relative slope", "log of the relative fine slope on its rim")
RIM_SLOPE = TABLE.add("rim slope", "log of the fine slope on its rim")
LIGHTNESS_VARIANCE = TABLE.add("lightness variance", "log of the variance of its lightness")
CHROMA_VARIANCE = TABLE.add("chroma variance", "log of the variance of its chroma")
FINE_SLOPE = TABLE.add("fine slope", "mean of the log fine slope inside it")
COHERENCE = TABLE.add("coherence", "mean coherence inside it")
COARSE_SLOPE = TABLE.add("coarse slope", "log of the mean slope of its colour at σ 3")
RADIUS = TABLE.add("radius", "root mean square distance from the image's centre")
LIGHTNESS = TABLE.add("lightness", "mean lightness, squashed to lie between -1 and 1")
U = TABLE.add("u", "mean u, squashed to lie between -1 and 1")
V = TABLE.add("v", "mean v, squashed to lie between -1 and 1")

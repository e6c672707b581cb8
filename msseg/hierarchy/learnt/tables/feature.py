"""The network's inputs: what it knows of two adjacent regions and of the border between them."""

from msseg.hierarchy.learnt.tables import border_cue, histogram, region_feature
from msseg.hierarchy.learnt.tables.table import Entry, Table

TABLE = Table()
BORDER_LENGTH = TABLE.add("border length", "log of the shared border's length")
LIGHTNESS_DISTANCE = TABLE.add("lightness distance", "log of the gap between mean lightnesses")
CHROMA_DISTANCE = TABLE.add("chroma distance", "log of the distance between mean chromas")
CENTRE_DISTANCE = TABLE.add("centre distance", "log of the distance between the centres")
LIGHTNESS_STEP = TABLE.add("lightness step", "log of the mean lightness step across the border")
CHROMA_STEP = TABLE.add("chroma step", "log of the mean chroma step across the border")
STRAIGHTNESS = TABLE.add("straightness", "length of the border's mean normal")
ALIGNMENT = TABLE.add("alignment", "share of the colour's slope that points across the border")
JOINT_LIGHTNESS = TABLE.add("joint lightness", "mean lightness of both regions, over 50")
BORDER_CUES = TABLE.include(
    [Entry(cue.name, f"log of the mean of: {cue.meaning}") for cue in border_cue.TABLE],
    prefix="border: ",
)
SMALLER_REGION = TABLE.include(region_feature.TABLE, prefix="smaller region: ")
LARGER_REGION = TABLE.include(region_feature.TABLE, prefix="larger region: ")
HISTOGRAM_DISTANCES = TABLE.include(
    [Entry(entry.name, f"root of χ² for {entry.meaning}") for entry in histogram.TABLE],
    prefix="histograms: ",
)
COUNT = TABLE.end

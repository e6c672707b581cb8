"""Tables of regions, and of points."""

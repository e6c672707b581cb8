"""Scenes larger than memory: the same steps on overlapping windows, joined at their seams."""

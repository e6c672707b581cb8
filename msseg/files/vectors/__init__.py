"""Regions as polygons."""

"""Boxes, blocks and neighbours, in 2 or 3 spatial dimensions."""

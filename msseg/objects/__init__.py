"""Separate things on a ground: their size, their pixels, and where touching ones part."""

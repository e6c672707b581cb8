"""From many regions to few: merge trees, scales, superpixels and markers."""

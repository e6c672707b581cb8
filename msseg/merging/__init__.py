"""From regions to answers: a scale, superpixels, and classes."""

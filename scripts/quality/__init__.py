"""How right the results are, against people's outlines or a slower method."""

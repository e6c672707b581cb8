"""The merge cost that was fitted to people's outlines, and the cues that it weighs."""

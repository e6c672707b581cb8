"""From features to modes."""

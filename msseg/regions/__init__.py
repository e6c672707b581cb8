"""From modes to regions."""

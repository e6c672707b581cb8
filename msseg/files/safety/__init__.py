"""No input is overwritten, and outputs appear whole or not at all."""

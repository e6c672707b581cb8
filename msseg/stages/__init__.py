"""The stages of a run, as values: image, modes, regions. Arrays and files share this wiring."""

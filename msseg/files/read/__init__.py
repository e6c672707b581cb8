"""A reader for each family of image formats."""

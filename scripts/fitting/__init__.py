"""Refit the weights that the package ships."""

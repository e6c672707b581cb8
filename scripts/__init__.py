"""Tools for developers. Run them from the repository's root, as `python -m scripts.JOB.NAME`."""

"""Reading and writing. Nothing here prints, and a path is only ever a local file."""

"""The public functions, on arrays and on files."""

"""The one pipeline. It works on blocks, and an image in memory is a single block."""

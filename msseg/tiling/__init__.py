"""Work on an image in parts: boxes, the threads or the cluster that take them, and stitching."""

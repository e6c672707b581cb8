"""The outputs of a job, and the writers of images."""

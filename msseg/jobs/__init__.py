"""Files and batches: what each command is asked, and the one way that it is run."""

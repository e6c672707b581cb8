"""The merge tree: from hundreds of mean shift regions to a few that follow objects."""

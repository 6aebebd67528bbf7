"""k-means: the default search, the textbook loop, and trimming or size limits around either."""

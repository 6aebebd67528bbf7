"""Arrays in, arrays out: algorithms, scores and the choice of k."""

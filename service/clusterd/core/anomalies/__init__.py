"""Anomaly scores: the modes of the rows, and a detector that judges a row against its own."""

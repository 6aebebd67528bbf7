"""Distances, and the scores of a clustering."""

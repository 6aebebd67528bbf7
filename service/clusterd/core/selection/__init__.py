"""Choosing k: sweep it, gather evidence at each value, and weigh that evidence."""

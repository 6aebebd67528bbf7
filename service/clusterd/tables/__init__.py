"""Bytes to typed rows, and labelled rows to bytes."""

"""Bytes to typed rows; rows to the matrix that is clustered, and back."""

"""Requests and replies: what a caller may ask, and what comes back."""

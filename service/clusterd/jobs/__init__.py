"""Requests as work: their options, the functions that carry them out, and the processes that run those."""

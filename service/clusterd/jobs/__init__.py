"""Queueing and running: submitting a job, the pool, worker processes and the Dask engine."""

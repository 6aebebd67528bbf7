"""The Dask engine: k-means on a dataset that no one process holds."""

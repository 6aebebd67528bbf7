"""clusterd: a REST service for clustering."""

__version__ = "0.1.0"

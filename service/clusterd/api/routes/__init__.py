"""A thin router for each resource."""

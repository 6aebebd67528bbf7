"""A fitted model, and its versioned stored form."""

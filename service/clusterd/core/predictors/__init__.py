"""How a fitted model labels a row."""

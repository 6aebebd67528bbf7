"""One module for each family of formats. `formats.read` chooses among them."""

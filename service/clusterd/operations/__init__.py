"""One module for each thing that a caller asks. None of them knows HTTP."""

"""From typed rows to the matrix that is clustered, and back."""

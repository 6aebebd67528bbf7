"""What outlives a process: database rows, and the files that they name."""

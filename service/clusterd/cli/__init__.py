"""The `clusterd` command."""

"""Purchase logs: recognising one, and turning it into a row for each customer."""

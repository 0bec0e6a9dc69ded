"""What a measure declares, and the shapes of table that it can read."""

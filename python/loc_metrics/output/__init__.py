"""Charts, the report and saved results."""

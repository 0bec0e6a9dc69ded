"""What takes any measure: intervals, comparisons and slices."""

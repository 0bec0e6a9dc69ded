"""Intervals, paired comparisons, and rankings under incomplete truth."""

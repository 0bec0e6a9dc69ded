"""Scores for parts of a table, and the search for the parts where a model fails."""

"""Metrics of predicted labels, one or several per row."""

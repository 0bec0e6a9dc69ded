"""Curves and areas from confidence scores."""

"""Curves, areas, thresholds and calibration, from scores.

To follow an exact result, read in this order: scanning.py keeps the scores, rows.py says what each
row is to the measure, walk.py goes through them by falling score, and auc.py is a measure on top.
"""

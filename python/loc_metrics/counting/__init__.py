"""The counting step: batches of rows in, additive counts out.

It runs on PyArrow and NumPy alone, so the same code serves threads, forked processes and Dask.
"""

"""How scores move when the annotations that are missing today arrive."""

"""Ontologies, the field's file formats, and the CAFA measures."""

"""The field's file formats: OBO, GAF and CAFA's columns of text."""

"""The namespaces, the expressions, the macros and the command."""

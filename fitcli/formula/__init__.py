"""Expressions, terms, and the encoding that turns a block of columns into a matrix."""

"""Bytes to blocks of columns."""

"""Arithmetic and linear algebra that keep their digits."""

"""Non-linear least squares that needs no starting values. docs/curves.md describes the method."""

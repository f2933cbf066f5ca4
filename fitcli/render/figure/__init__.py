"""Charts as SVG, PNG or PDF. Only this package imports matplotlib, and never its pyplot."""

import os
import sys
from contextlib import suppress

# Jupyter hands its own back end to every program that it starts, and matplotlib fails on import if that one is not
# installed. Figures need no back end, but the caller's pyplot still gets it if it can be had.
if "matplotlib" not in sys.modules and (backend := os.environ.pop("MPLBACKEND", None)):
    try:
        import matplotlib
    finally:
        os.environ["MPLBACKEND"] = backend
    with suppress(ValueError):
        matplotlib.rcParams["backend"] = backend

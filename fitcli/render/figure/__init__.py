"""Charts as SVG, PNG or PDF. Only this package imports matplotlib, and never its pyplot."""

"""The Python interface. The commands are a thin layer over the same jobs and reports."""

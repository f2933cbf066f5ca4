"""The linked panels, live. Only this package imports Textual."""

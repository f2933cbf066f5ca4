"""Each result as JSON and CSV."""

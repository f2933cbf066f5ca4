"""Results to screens, JSON and CSV."""

"""What y is, and what a row costs."""

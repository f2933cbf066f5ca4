"""What to draw, without how."""

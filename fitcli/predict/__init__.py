"""A saved model applied to new rows, or solved for x."""

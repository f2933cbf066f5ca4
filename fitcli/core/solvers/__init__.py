"""Ways to a minimum, and the rules that stop them."""

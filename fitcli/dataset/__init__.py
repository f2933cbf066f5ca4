"""The one read of the data, and all that is kept from it."""

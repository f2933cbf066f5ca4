"""From a checked spec to a problem, its solution and the saved model."""

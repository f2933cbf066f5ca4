"""From a checked spec to a model, its solution and the saved model."""

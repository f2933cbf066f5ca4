"""One module for each job: a checked spec in, a frozen result out."""

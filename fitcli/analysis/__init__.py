"""One module for each job: a request in, a frozen result out."""

"""Each result as a report for people."""

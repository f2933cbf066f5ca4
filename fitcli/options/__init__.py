"""Every option, declared once. The commands and the Python interface both take theirs from here."""

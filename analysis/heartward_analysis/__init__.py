"""Arrays in, findings out, with no network or database."""

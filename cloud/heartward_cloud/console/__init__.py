"""The clinician's console: static files, and the one route that feeds its tiles."""

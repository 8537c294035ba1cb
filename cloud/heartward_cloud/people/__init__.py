"""Signing in, tokens, and the record of who saw and changed what."""

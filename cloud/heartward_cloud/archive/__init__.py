"""Committing frames to SQL, which is what lets their senders forget them."""

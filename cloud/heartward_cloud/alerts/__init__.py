"""Alerts: one identity and one open state each, kept in Redis and recorded in SQL."""

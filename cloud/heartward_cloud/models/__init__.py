"""Models that an admin adds, runs in shadow, promotes and rolls back. All of it is kept in SQL."""

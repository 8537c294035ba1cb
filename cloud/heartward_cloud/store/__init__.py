"""Records in SQL. Functions take a connection, so the caller decides what commits together."""

"""What lives in Redis. All of it can be rebuilt from SQL and the outboxes."""

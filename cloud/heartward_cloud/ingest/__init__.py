"""From the broker into Redis, and receipts and rosters back."""

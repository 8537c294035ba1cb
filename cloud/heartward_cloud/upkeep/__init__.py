"""Looking after the stored data: retention, room on the disk, backup and erasure."""

"""The command and the local launcher."""

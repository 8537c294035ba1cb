"""Bluetooth sensors as nodes: their packets, their clocks, and a connection that is never given up."""

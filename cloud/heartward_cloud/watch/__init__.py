"""Timers that turn silence and technical faults into alerts."""

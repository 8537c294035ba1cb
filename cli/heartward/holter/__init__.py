"""Analysing recorded ECG from the command line, and presenting what was found."""

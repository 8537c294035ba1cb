"""Diagnostic classes of a resting twelve-lead ECG. `reader` is the way in; `classes` is light to import."""

"""Recordings saved as text: CSV, Apple Watch exports and Polar exports."""

from heartward_shared.formats.text.reader import read_channels

__all__ = ["read_channels"]

"""Lets the launcher start tiers with its own interpreter."""

from heartward.main import main

main()

"""Search methods that need only the cost of a point."""

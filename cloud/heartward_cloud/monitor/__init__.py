"""Analysis of frames as they arrive, and of gaps that are filled later."""

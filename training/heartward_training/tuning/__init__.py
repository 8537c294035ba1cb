"""Tune a served model on patients that it is not trained on, within a latency budget."""

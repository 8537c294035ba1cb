"""Data sets, networks, evaluation and ONNX export."""

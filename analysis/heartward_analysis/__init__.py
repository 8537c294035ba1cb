"""Arrays in, findings out, with no network or database."""

import os

# Unless it sees this when first imported, ONNX Runtime keeps a device id and reports its use to Microsoft.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

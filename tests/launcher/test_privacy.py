import os
import subprocess
import sys

from heartward.launcher.forking import SHARED_MODULES


def test_loading_the_cloud_starts_no_telemetry_and_no_thread_that_a_fork_would_lose(tmp_path):
    script = f"import {', '.join(SHARED_MODULES)}, psutil; print(psutil.Process().num_threads())"
    environment = {"HOME": str(tmp_path), "OPENBLAS_NUM_THREADS": "1", "PATH": os.environ["PATH"]}
    assert subprocess.check_output([sys.executable, "-c", script], env=environment, text=True) == "1\n"
    assert list(tmp_path.rglob(".onnxruntime")) == []

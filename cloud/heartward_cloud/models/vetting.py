"""Try a new model in a process of its own, so that neither its cost nor a crash reaches the caller."""

import os
import subprocess
import sys
import time
import timeit

import msgspec

from heartward_analysis.model_folder import Model, ModelError, load_model
from heartward_cloud.models.package import ModelName
from heartward_cloud.models.trial import open_tried, try_model

# A trial takes seconds, or a minute where the ECG kernels are not compiled yet, and the machine may be busy.
TIMEOUT_S = 300
NICENESS = 10
TIMINGS = 3


def vet(name: ModelName, content: bytes) -> float:
    """Give a packed model's CPU time as a multiple of the shipped one's, or raise `ModelError`."""
    command = [sys.executable, "-Pm", __name__, name]
    try:
        output = subprocess.run(
            command, input=content, stdout=subprocess.PIPE, timeout=TIMEOUT_S, check=True
        ).stdout
    except subprocess.TimeoutExpired:
        raise ModelError(f"the model did not finish its trial within {TIMEOUT_S} s") from None
    except subprocess.CalledProcessError:
        raise ModelError("the model crashed the process that tried it") from None
    answer: float | str = msgspec.json.decode(output, type=float | str)
    if isinstance(answer, str):
        raise ModelError(answer)
    return answer


def _cpu_s(model: Model) -> float:
    return min(timeit.repeat(lambda: try_model(model), timer=time.thread_time, repeat=TIMINGS, number=1))


def main() -> None:
    """Try the model on standard input."""
    os.nice(NICENESS)
    name = ModelName(sys.argv[1])
    answer: float | str
    try:
        answer = round(_cpu_s(open_tried(name, sys.stdin.buffer.read())) / _cpu_s(load_model(name)), 1)
    except ModelError as error:
        answer = str(error)
    sys.stdout.buffer.write(msgspec.json.encode(answer))


if __name__ == "__main__":
    main()

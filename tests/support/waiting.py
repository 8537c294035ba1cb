import time


def wait_for(condition, what="the condition", timeout_s=60.0, interval_s=0.05):
    """Poll until `condition()` is true, and return its value."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {timeout_s:g} s for {what}"
        time.sleep(interval_s)
    return value

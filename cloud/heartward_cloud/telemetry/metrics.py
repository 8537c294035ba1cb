"""What a process counts as it works. Each is touched once for a step or a batch, never for a frame."""

from prometheus_client import Counter, Gauge, Histogram, disable_created_metrics

disable_created_metrics()  # type: ignore[no-untyped-call]

# From an idle step up to the 10 s after which a process counts as stalled.
_BUCKETS_S = (0.005, 0.025, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0)

READY = Gauge("heartward_ready", "1 while the process has done its job within the last 10 s.")
STEP_SECONDS = Histogram("heartward_step_seconds", "How long the process's steps take.", buckets=_BUCKETS_S)
OUTAGES = Counter("heartward_failed_steps", "Steps that Redis, the database or the broker made fail.")
FRAMES_RECEIVED = Counter("heartward_frames_received", "Frames that ingest has accepted.", ["lane"])
FRAMES_COMMITTED = Counter("heartward_frames_committed", "Frames that the archiver has receipted.")
REQUEST_SECONDS = Histogram(
    "heartward_request_seconds",
    "How long the API takes to begin an answer, by the route's name and the class of its status.",
    ["route", "status"],
    buckets=_BUCKETS_S,
)

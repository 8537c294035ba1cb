"""A study as text: a line of JSON for programs, or a summary for people."""

import json
from dataclasses import asdict

from heartward.holter.study import BURDEN_HEADINGS, Study, clock, name_of, urgency

# More would push the figures off a terminal's screen.
_ALERTS_SHOWN = 20


def json_line(study: Study) -> str:
    """Everything that was found, in seconds from the start."""
    result, spread = study.result, study.result.variability
    beats = zip(result.beat_times_s.round(3).tolist(), result.beat_labels, strict=True)
    line = {
        "file": study.file,
        "lead": study.recording.lead,
        "sample_rate_hz": study.recording.sample_rate_hz,
        "duration_s": _round(result.duration_s, 3),
        "mean_heart_rate_bpm": _round(result.mean_heart_rate_bpm, 1),
        "pr_interval_ms": _round(result.pr_interval_ms),
        "qrs_width_ms": _round(result.qrs_width_ms),
        "variability": spread and {name: _round(value, 1) for name, value in asdict(spread).items()},
        "af_burden": _round(result.af_burden, 5),
        "pvc_burden": _round(result.pvc_burden, 5),
        "clean_share": _round(result.clean_share, 5),
        "model_versions": result.model_versions,
        "beats": [{"time_s": time_s, "label": label} for time_s, label in beats],
        "episodes": [
            {"kind": episode.kind, "start_s": _round(episode.start_s, 3), "end_s": _round(episode.end_s, 3)}
            for episode in result.episodes
        ],
        "alerts": [
            {
                "kind": alert.kind,
                "priority": alert.priority,
                "onset_s": _round(alert.onset_s, 3),
                "raised_s": _round(alert.raised_s, 3),
                "ended_s": _round(alert.ended_s, 3),
                "reason": alert.reason,
                "beat_times_s": [_round(time_s, 3) for time_s in alert.beat_times_s],
            }
            for alert in result.alerts
        ],
    }
    return json.dumps(line, allow_nan=False, check_circular=False)


def _round(value: float | None, digits: int | None = None) -> float | None:
    return None if value is None else round(float(value), digits)


def summary(study: Study) -> str:
    """The figures, the episodes by kind, and the most urgent alerts."""
    classes = ", ".join(f"{count:,} {name}" for name, count in study.beat_counts() if count) or "none"
    lines = [study.file, f"  {study.description()}", ""]
    lines += [f"  {name:17}{value}" for name, value in [("Beats", classes), *study.measurements()]]
    if burdens := study.burdens():
        rows = [("Episodes", BURDEN_HEADINGS), *((name_of(kind), cells) for kind, cells in burdens)]
        lines += ["", *(f"  {name:25}" + "".join(f"{cell:>13}" for cell in cells) for name, cells in rows)]
    alerts = study.result.alerts
    shown = sorted(sorted(alerts, key=lambda a: urgency(a.kind))[:_ALERTS_SHOWN], key=lambda a: a.onset_s)
    partly = f" (the {len(shown)} most urgent; --json gives all)" if len(shown) < len(alerts) else ""
    lines += ["", f"  Alerts: {len(alerts) or 'none'}{partly}"]
    lines += [f"  {clock(a.onset_s):>8}  {a.priority:7} {name_of(a.kind):25} {a.reason}" for a in shown]
    return "\n".join([*map(printable, lines), ""])


def printable(text: str) -> str:
    """Escape what would act on a terminal or break a line: names come from the user's files."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)

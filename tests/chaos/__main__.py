"""`make chaos`: every fault in turn, or a seeded random series of them."""

import logging
from pathlib import Path
from typing import Annotated

import typer

from tests.chaos.faults import FAULTS
from tests.chaos.run import Run

# Longer than senders repeat on the live lane, so that a broken link leaves a gap to review.
OUTAGE_S = 20
LONGEST_RANDOM_OUTAGE_S = 30


def random_plan(faults, count, rng):
    plan = []
    while len(plan) < count and faults:
        fault = rng.choice(faults)
        faults = [each for each in faults if not (each is fault and fault.once)]
        plan.append((fault, rng.uniform(0, LONGEST_RANDOM_OUTAGE_S)))
    return plan


def print_outcome(outcome):
    during, after = (
        "" if took_s is None else f"{took_s:.1f}" for took_s in (outcome.during_s, outcome.after_s)
    )
    times = f"{outcome.start_s:6.0f} {outcome.outage_s:8.0f} {during:>8} {after:>7}"
    print(f"{outcome.fault:22}{times}  {', '.join(outcome.alerted_as)}", flush=True)
    for problem in outcome.problems + outcome.delays:
        print(f"  FAILED: {problem}", flush=True)


def main(
    data: Annotated[Path, typer.Option(envvar="HEARTWARD_DATA", exists=True, help="Holds mitdb.")],
    patients: Annotated[int, typer.Option(min=5, max=200)] = 50,
    database: Annotated[
        list[str] | None, typer.Option(show_default="mitdb", help="Stream this one's records; repeat.")
    ] = None,
    seed: int = 1,
    outage_s: Annotated[
        int, typer.Option(min=0, help="How long each fault lasts, unless random.")
    ] = OUTAGE_S,
    fault: Annotated[list[str] | None, typer.Option(help="Only this fault; repeat.")] = None,
    random: Annotated[
        int | None, typer.Option(min=1, help="This many faults, of random kind and length.")
    ] = None,
    logs: Annotated[Path, typer.Option(help="Where the processes' logs are left.")] = Path("runs/chaos"),
):
    """Stream real records to two systems, break one, and compare every sample and urgent alert."""
    by_name = {each.name: each for each in FAULTS}
    if unknown := set(fault or ()) - by_name.keys():
        raise typer.BadParameter(f"{min(unknown)} is not one of {', '.join(by_name)}")
    chosen = [by_name[name] for name in fault or by_name]
    databases = database or ["mitdb"]
    for name in {"mitdb", *databases}:
        if not any((data / name).glob("*.hea")):
            raise typer.BadParameter(f"{data / name} holds no records: see `heartward data`")
    logs.mkdir(parents=True, exist_ok=True)
    logging.basicConfig(
        filename=logs / "nodes.log", filemode="w", level=logging.WARNING, format="%(asctime)s %(message)s"
    )
    run = Run(data, patients, seed, logs, databases)
    plan = random_plan(chosen, random, run.rng) if random else [(each, outage_s) for each in chosen]
    print(f"{'fault':22}{'at s':>6} {'lasted s':>8} {'during s':>8} {'after s':>7}  alerted as", flush=True)
    report = run.play(plan, print_outcome)
    for name in report.skipped:
        print(f"{name:22}not run: mounting a small disk needs root")
    print(f"\n{patients} patients for {report.duration_s} s, through {len(report.outcomes)} faults")
    print(f"samples and readings: {report.samples:,} sent, {len(report.sample_problems)} differences")
    print(f"high-priority alerts: {report.alert_pairs} pairs, {len(report.alert_problems)} unpaired")
    for problem in report.problems + report.delays:
        print(f"FAILED: {problem}")
    raise typer.Exit(bool(report.problems or report.delays))


if __name__ == "__main__":
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
    app.command()(main)
    app()

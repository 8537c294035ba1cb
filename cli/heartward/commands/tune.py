"""`heartward tune`."""

import json
from pathlib import Path
from typing import Annotated, Literal

import typer

from heartward.commands.train import Data, Quick, Work, need_training_extra

app = typer.Typer()


def _folder(text: str) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = typer.Option(exists=True, file_okay=False, help=text)
    return option


@app.command()
def tune(
    name: Annotated[
        Literal["beat", "rhythm", "twelve_lead"],
        typer.Argument(help="The ECG model's beat classes, its AF output, or the twelve-lead model."),
    ],
    data: Data,
    own: Annotated[Path | None, _folder("Your WFDB records, and unzipped exports of false alerts.")] = None,
    out: Annotated[Path, typer.Option(file_okay=False, help="Gets the winner's folder.")] = Path(
        "runs/tuned"
    ),
    trials: Annotated[int, typer.Option(min=1, help="In all, counting earlier runs and other workers.")] = 40,
    effort: Annotated[
        float, typer.Option(min=0.05, max=1, help="The share of the training steps that each trial gets.")
    ] = 1.0,
    latency_ms: Annotated[
        float | None,
        typer.Option(
            min=0, help="CPU time per 1,000 beats or per record; by default 1.5 times the incumbent's."
        ),
    ] = None,
    architecture: Annotated[
        str | None, typer.Option(help="Search this one alone, and write its best.")
    ] = None,
    start_from: Annotated[
        Path | None, _folder("Search the network that `heartward reproduce` wrote here.")
    ] = None,
    optimizer: Annotated[
        str | None, typer.Option(help="By default the winner of `heartward reproduce optimizers`.")
    ] = None,
    published: Annotated[
        bool, typer.Option("--published", help="Use the optimiser's published rule.")
    ] = False,
    models: Annotated[Path | None, _folder("Start from these, not the shipped models.")] = None,
    validate_with: Annotated[Path | None, _folder("Holds an ECG model that was trained with --fold.")] = None,
    storage: Annotated[
        str | None, typer.Option(envvar="HEARTWARD_TUNE_STORAGE", help="A database URL that workers share.")
    ] = None,
    work: Work = Path("runs"),
    seed: Annotated[int, typer.Option(min=0, max=2**31)] = 0,
    quick: Quick = False,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print the verdict and every trial as JSON.")
    ] = False,
) -> None:
    """Search for a better model on held-out patients. The same command resumes an interrupted run."""
    need_training_extra("tune")
    from heartward_training.job import Job
    from heartward_training.tuning.beats import BeatTask
    from heartward_training.tuning.own_records import read_folder
    from heartward_training.tuning.progress import showing_progress
    from heartward_training.tuning.task import Sources, Task, read_recipe_result
    from heartward_training.tuning.tuner import Plan, Tuner
    from heartward_training.tuning.twelve_lead import TwelveLeadTask

    if start_from is not None and architecture is not None:
        raise typer.BadParameter("give --architecture or --start-from, not both")
    architecture, sizes = (architecture, {}) if start_from is None else read_recipe_result(start_from)
    job = Job(data, out, work / ("twelve_lead" if name == "twelve_lead" else "ecg"), quick=quick)
    sources = Sources(job, models, validate_with, None if own is None else read_folder(own), sizes)
    plan = Plan(name, trials, optimizer, published, latency_ms, architecture, storage, seed, effort)
    with showing_progress(trials) as on_trial:
        task: Task = TwelveLeadTask(sources) if name == "twelve_lead" else BeatTask(name, sources)
        verdict = Tuner(task, sources, plan).run(on_trial)
    folder = out / task.model_name
    if as_json:
        print(json.dumps({"model": str(folder), **verdict.to_json()}))
    else:
        print(f"{verdict.summary(task.latency_per)}\nThe model is in {folder}")

"""`heartward train` and `heartward evaluate`."""

import json
import logging
from enum import StrEnum
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

import typer

app = typer.Typer()


class ModelName(StrEnum):
    """The models, each trained by the package of its name in `heartward_training`."""

    ECG = "ecg"
    RISK = "risk"
    TWELVE_LEAD = "twelve_lead"
    ECHO = "echo"
    ECHO_RCNN = "echo_rcnn"


Name = Annotated[ModelName, typer.Argument(help="The model.")]
Data = Annotated[
    Path,
    typer.Option(
        envvar="HEARTWARD_DATA", exists=True, file_okay=False, help="The databases (see `heartward data`)."
    ),
]
Work = Annotated[Path, typer.Option(help="Keeps checkpoints, prepared data and cross-validation models.")]
Fold = Annotated[int | None, typer.Option(min=0, help="The patient-wise fold that is held out.")]
Quick = Annotated[bool, typer.Option("--quick", help="Use a few records and steps, to try the whole path.")]


@app.command()
def train(
    name: Name,
    data: Data,
    out: Annotated[Path, typer.Option(help="Gets the model's folder; use it with --models.")] = Path(
        "runs/models"
    ),
    work: Work = Path("runs"),
    fold: Fold = None,
    quick: Quick = False,
) -> None:
    """Train a model on the public databases and export it to ONNX."""
    _run("train", name, data, out, work, fold, quick)
    typer.echo(f"Wrote {out / name}")


@app.command()
def evaluate(
    name: Name,
    data: Data,
    models: Annotated[
        Path | None, typer.Option(exists=True, file_okay=False, help="Score these, not the shipped models.")
    ] = None,
    work: Work = Path("runs"),
    fold: Fold = None,
    quick: Quick = False,
) -> None:
    """Score a model on patients that it never saw, print its figures and rewrite its card."""
    from heartward_analysis.model_folder import SHIPPED_MODELS_DIR

    figures = _run("evaluate", name, data, models or SHIPPED_MODELS_DIR, work, fold, quick)
    typer.echo(json.dumps({figure: round(float(value), 3) for figure, value in figures.items()}, indent=2))


def need_training_extra(command: str) -> None:
    """Say how to install what a command needs, if it is missing."""
    from heartward_shared.errors import HeartwardError

    if find_spec("torch") is None:
        raise HeartwardError(f"`{command}` needs the training extra: pip install 'heartward[train]'")


def _run(
    action: str, name: ModelName, data: Path, models: Path, work: Path, fold: int | None, quick: bool
) -> Any:
    from heartward_training.job import Job

    need_training_extra(action)
    logging.basicConfig(format="%(message)s")
    logging.getLogger("heartward_training").setLevel(logging.INFO)
    package = import_module(f"heartward_training.{name}")
    return getattr(package, action)(Job(data, models, work / name, fold, quick))

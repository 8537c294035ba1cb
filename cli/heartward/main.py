"""The `heartward` command."""

import sys
from importlib import import_module
from pkgutil import iter_modules

import typer

from heartward import commands
from heartward_shared.errors import HeartwardError


def build_app() -> typer.Typer:
    """Gather the `app` of every module in `heartward.commands`."""
    app = typer.Typer(
        help="Watch patients' hearts through wearables.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
    )
    for module in iter_modules(commands.__path__):
        app.add_typer(import_module(f"{commands.__name__}.{module.name}").app)
    return app


def main() -> None:
    """Run the command, turning an expected failure into one line and exit status 1."""
    try:
        build_app()(prog_name="heartward")
    except HeartwardError as error:
        sys.exit(f"heartward: {error}")

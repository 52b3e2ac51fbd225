"""The `vqagen` command. Commands import what they need when they run, so that `--help` is quick."""

import logging
import signal
import sys
from typing import Annotated, NoReturn

import typer

import vqagen
from vqagen.cli.analyze import analyze, ratings, report, review
from vqagen.cli.audit import audit
from vqagen.cli.build import build
from vqagen.cli.check_rewrites import check_rewrites
from vqagen.cli.exclude import exclude
from vqagen.cli.export import export
from vqagen.cli.inspection import status, verify
from vqagen.cli.plot import plot
from vqagen.cli.predict import predict
from vqagen.cli.score import meta_ave, score
from vqagen.cli.train import experiment, train
from vqagen.core.errors import BuildStopped, InputError

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
for command in (
    build,
    status,
    verify,
    audit,
    exclude,
    export,
    analyze,
    report,
    review,
    ratings,
    predict,
    score,
    plot,
    meta_ave,
    train,
    experiment,
    check_rewrites,
):
    app.command()(command)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"vqagen {vqagen.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Turn a VQA dataset into a benchmark of joint image and question shifts."""


class _Interrupted(BaseException):
    """Not KeyboardInterrupt, which typer would end in silence."""


def _interrupt(*_: object) -> NoReturn:
    raise _Interrupted


class _Stderr(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Looked up each time, since progress bars swap sys.stderr to keep lines above themselves.
        print(record.getMessage(), file=sys.stderr)


def _fail(message: str, status: int) -> NoReturn:
    print(message, file=sys.stderr)
    sys.exit(status)


def main() -> None:
    logger = logging.getLogger("vqagen")
    logger.addHandler(_Stderr())
    logger.setLevel(logging.INFO)
    logger.propagate = False
    signal.signal(signal.SIGINT, _interrupt)
    signal.signal(signal.SIGTERM, _interrupt)
    try:
        app(prog_name="vqagen")
    except InputError as error:
        _fail(f"Error: {error}", 2)
    except BuildStopped as error:
        _fail(f"Stopped: {error}\nFinished work is kept; run the command again to resume.", 1)
    except OSError as error:
        _fail(f"Error: {error}", 1)
    except _Interrupted:
        _fail("Interrupted. Finished work is kept; run the command again to resume.", 130)

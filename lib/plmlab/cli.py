"""The commands. Each imports what it needs when it is called, so that `--help` is instant."""

import io
import os
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from plmlab.errors import InputError
from plmlab.runner.messages import one_line, say

app = typer.Typer(
    help="Five studies of pre-trained language models, replicated in Jupyter notebooks.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
data_app = typer.Typer(help="List and download the data sets.", no_args_is_help=True, rich_markup_mode=None)
app.add_typer(data_app, name="data")
runs_app = typer.Typer(help="List, show and remove stored runs.", no_args_is_help=True, rich_markup_mode=None)
app.add_typer(runs_app, name="runs")


class Task(StrEnum):
    choice = "choice"
    label = "label"
    parallel = "parallel"


Profile = Annotated[str, Option(metavar="NAME", help="smoke, quick, cpu, deciding, paper, or your own.")]
Data = Annotated[Path | None, Option(metavar="DIR", help="The data folder. Default: $PLMLAB_DATA.")]
Out = Annotated[Path | None, Option(metavar="DIR", help="The folder for results/, figures/ and runs/.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Columns = Annotated[
    list[str] | None, Option("--column", metavar="ROLE=NAME", help="Which column is which. Repeatable.")
]
Encoding = Annotated[str | None, Option(metavar="NAME", help="The file's encoding, if it is misjudged.")]
AnswerFormat = Annotated[str, Option(metavar="FORMAT", help="How the file writes its answers.")]


@app.command()
def run(
    profile: Profile = "quick",
    only: Annotated[
        list[str] | None, Option(metavar="NOTEBOOK...", help="A number or part of a name: 03, cet.")
    ] = None,
    assignments: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE...", help="Change a notebook parameter.")
    ] = None,
    data: Data = None,
    out: Out = None,
    dry_run: Annotated[bool, Option("--dry-run", help="List the runs, downloads and time.")] = False,
    force: Annotated[bool, Option("--force", help="Make runs again. If stopped, it resumes.")] = False,
    reuse: Annotated[bool, Option("--reuse", help="Accept runs made by other code or data.")] = False,
    place: Annotated[
        str | None, Option(metavar="NAME", help="Use results/NAME. Default: the profile and its changes.")
    ] = None,
    replace: Annotated[bool, Option("--replace", help="Overwrite results of other settings.")] = False,
    jobs: Annotated[int, Option(min=1, metavar="N", help="Independent runs at once.")] = 1,
    devices: Annotated[int, Option(min=1, metavar="N", help="Processes that share one run.")] = 1,
    slurm: Annotated[
        list[str] | None,
        Option(
            metavar="KEY=VALUE...", help="Send runs to Slurm with these submitit parameters, or `defaults`."
        ),
    ] = None,
) -> None:
    """Run the notebooks, and write their tables and figures."""
    from plmlab.commands.run import run_notebooks
    from plmlab.options import Options, project_folder

    options = Options(
        out=(out or project_folder()).expanduser().resolve(),
        dry_run=dry_run,
        reuse=reuse,
        jobs=jobs,
        devices=devices,
        slurm=_slurm_parameters(slurm) if slurm else None,
        place=place,
    )
    changes, data = _pairs("--set", assignments), _data_folder(data)
    status = run_notebooks(
        profile, only or [], changes, data, options, out_given=bool(out), replace=replace, force=force
    )
    raise typer.Exit(status)


@app.command()
def notebooks(folder: Annotated[Path, Argument(metavar="DIR")], profile: Profile = "quick") -> None:
    """Copy the notebooks to DIR/notebooks for editing."""
    from plmlab.commands.notebooks import copy_notebooks

    copy_notebooks(folder, profile)


@runs_app.command("list")
def runs_list(
    part: Annotated[str, Argument(help="A part of their ids, in which * is any text.")] = "",
    ids: Annotated[bool, Option("--ids", help="Print only the ids.")] = False,
    out: Out = None,
) -> None:
    """List the stored runs, finished or not."""
    from plmlab.commands.runs import list_runs

    list_runs(part, out=out, ids=ids)


@runs_app.command("show")
def runs_show(run: str, out: Out = None) -> None:
    """Show a run's settings, curve and scores."""
    from plmlab.commands.runs import show_run

    show_run(run, out=out)


@runs_app.command("remove")
def runs_remove(runs: Annotated[list[str], Argument(help="Whole ids or keys.")], out: Out = None) -> None:
    """Delete runs, with their kept models and checkpoints."""
    from plmlab.commands.runs import remove_runs

    remove_runs(runs, out=out)


@app.command()
def reproduce(run: str, data: Data = None, out: Out = None, as_json: Json = False) -> None:
    """Train a committed or stored run again, and say how far the result lies from its record."""
    from plmlab.commands.reproduce import reproduce_run

    if folder := _data_folder(data):
        os.environ["PLMLAB_DATA"] = str(folder)
    reproduce_run(run, out=out, as_json=as_json)


@data_app.command("list")
def data_list(data: Data = None) -> None:
    """Show each data set, and where it would come from."""
    from plmlab.commands.data import list_data

    list_data(data)


@data_app.command("fetch")
def data_fetch(names: Annotated[list[str] | None, Argument()] = None, data: Data = None) -> None:
    """Download data sets."""
    from plmlab.commands.data import fetch_data

    fetch_data(names or [], data)


@app.command()
def inspect(
    file: Path,
    task: Annotated[Task, Option(help="Multiple choice, labelled text, or translations.")],
    as_json: Json = False,
    columns: Columns = None,
    answer_format: AnswerFormat = "auto",
    encoding: Encoding = None,
    answers_file: Annotated[str, Option(metavar="FILE", help="The answers or labels, one a line.")] = "",
) -> None:
    """Show how a file of your own is understood."""
    from plmlab.commands.inspect import inspect_file

    mapped = dict(_pairs("--column", columns))
    inspect_file(
        file,
        task.value,
        as_json=as_json,
        columns=mapped,
        answer_format=answer_format,
        encoding=encoding,
        answers_file=answers_file,
    )


@app.command()
def calibrate(
    file: Annotated[Path, Argument(help="Saved scores and labels; with --model, texts and labels.")],
    model: Annotated[
        str | None, Option(metavar="NAME", help="The classifier: a Hub name, a folder or a kept run.")
    ] = None,
    labels: Annotated[
        list[str] | None,
        Option("--label", metavar="LABEL=CLASS", help="The model's class for a label. Repeatable."),
    ] = None,
    test: Annotated[Path | None, Option(metavar="FILE", help="Judge the fit on this file.")] = None,
    accuracy: Annotated[
        str | None,
        Option(metavar="PERCENT", help="Find the confidence from which answers are this accurate."),
    ] = None,
    save: Annotated[Path | None, Option(metavar="FIT.json", help="Save the fit, for --apply.")] = None,
    apply: Annotated[
        Path | None, Option(metavar="FIT.json", help="Answer FILE by a saved fit. It needs no labels.")
    ] = None,
    output: Annotated[
        Path | None, Option(metavar="FILE.csv", help="Write FILE's answers and calibrated probabilities.")
    ] = None,
    as_json: Json = False,
    figure: Annotated[Path | None, Option(metavar="FILE", help="Save a reliability diagram.")] = None,
    bins: Annotated[int, Option(min=1, metavar="N", help="Bins of the calibration error.")] = 10,
    out: Out = None,
    columns: Columns = None,
    answer_format: AnswerFormat = "auto",
    encoding: Encoding = None,
) -> None:
    """Make a classifier's confidence honest, and say when to trust it."""
    from plmlab.commands.calibrate import calibrate_file

    calibrate_file(
        file,
        model=model,
        labels=dict(_pairs("--label", labels)),
        test=test,
        accuracy=accuracy,
        save=save,
        apply=apply,
        output=output,
        as_json=as_json,
        figure=figure,
        bins=bins,
        out=out,
        columns=dict(_pairs("--column", columns)),
        answer_format=answer_format,
        encoding=encoding,
    )


@app.command()
def compare(
    a: Annotated[str, Argument(help="A file of predictions, or stored runs by folder, id or pattern.")],
    b: Annotated[str, Argument(help="The same, on the same test rows.")],
    metric: Annotated[str, Option(metavar="NAME", help="accuracy, nll, brier or ece.")] = "accuracy",
    as_json: Json = False,
    untrained: Annotated[
        bool, Option("--untrained", help="A side with one set of predictions involves no training.")
    ] = False,
    out: Out = None,
    columns: Columns = None,
    encoding: Encoding = None,
) -> None:
    """Judge whether A is better than B, or lucky."""
    from plmlab.commands.compare import compare_systems

    mapped = dict(_pairs("--column", columns))
    compare_systems(
        a, b, metric=metric, as_json=as_json, untrained=untrained, out=out, columns=mapped, encoding=encoding
    )


@app.command()
def predict(
    run: str,
    file: Path,
    out: Out = None,
    output: Annotated[Path | None, Option(metavar="FILE", help="Default: standard output.")] = None,
    columns: Columns = None,
    answer_format: AnswerFormat = "auto",
    encoding: Encoding = None,
) -> None:
    """Answer the rows of FILE with the model that RUN kept."""
    from plmlab.commands.predict import predict_file

    mapped = dict(_pairs("--column", columns))
    predict_file(
        run, file, out=out, output=output, columns=mapped, answer_format=answer_format, encoding=encoding
    )


@app.command()
def ask(
    question: str,
    folder: Annotated[Path, Argument(help="Your text files and tables, or one of them.")],
    model: Annotated[str | None, Option(metavar="NAME", help="A T5. Default: google/flan-t5-base.")] = None,
    run: Annotated[str | None, Option(metavar="ID", help="Use the model that this run kept.")] = None,
    out: Out = None,
    k: Annotated[int, Option("--passages", min=1, max=20, metavar="N", help="Passages to read.")] = 3,
    as_json: Json = False,
    encoding: Encoding = None,
) -> None:
    """Answer a question from your own files, and show the passages that support the answer."""
    from plmlab.commands.ask import ask_folder

    ask_folder(question, folder, model=model, run=run, out=out, k=k, as_json=as_json, encoding=encoding)


@app.command()
def bench(
    only: Annotated[list[str] | None, Option(metavar="NAME...", help="The benchmarks to run.")] = None,
    as_json: Json = False,
    repeats: Annotated[int, Option(min=1, metavar="N", help="Timings of each path.")] = 3,
    tiny: Annotated[bool, Option("--tiny", help="Use tiny models, to check that it works.")] = False,
    data: Data = None,
) -> None:
    """Time the fast paths against the plain recipes."""
    from plmlab.bench import run_benchmarks

    if folder := _data_folder(data):
        os.environ["PLMLAB_DATA"] = str(folder)
    run_benchmarks(only or [], as_json=as_json, repeats=repeats, tiny=tiny)


def _pairs(flag: str, words: list[str] | None) -> list[tuple[str, str]]:
    pairs = []
    for word in words or []:
        key, equals, value = word.partition("=")
        if not equals or not key.strip():
            raise InputError(f"{flag} takes a name, `=` and a value, not {word!r}.")
        pairs.append((key.strip(), value))
    return pairs


def _slurm_parameters(words: list[str]) -> dict[str, str | int]:
    pairs = _pairs("--slurm", [word for word in words if word != "defaults"])
    return {key: int(value) if value.isdecimal() else value for key, value in pairs}


def _data_folder(given: Path | None) -> Path | None:
    named = given or os.environ.get("PLMLAB_DATA")
    if not named:
        return None
    folder = Path(named).expanduser().resolve()
    if not folder.is_dir():
        raise InputError(f"{'--data' if given else 'PLMLAB_DATA'}: there is no folder {named}.")
    return folder


def _repeat_flags(words: list[str]) -> list[str]:
    """Read `--only 01 02` as `--only 01 --only 02`, which is all that the parser knows."""
    spelled: list[str] = []
    flag = None
    for word in words:
        if word.startswith("-"):
            name = word.partition("=")[0]
            flag = name if name in ("--only", "--set", "--slurm") else None
        elif flag and spelled[-1] != flag:
            spelled.append(flag)
        spelled.append(word)
    return spelled


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a letter that the terminal lacks must not end a command
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(_repeat_flags(sys.argv[1:]), prog_name="plmlab")
    except (InputError, OSError) as error:
        say(f"plmlab: {one_line(str(error))}")
        sys.exit(2 if isinstance(error, InputError) else 1)

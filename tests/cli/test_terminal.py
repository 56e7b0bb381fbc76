"""Help, completion, and output in a narrow terminal or a pipe."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from subprocess import PIPE

import pytest

import sensebase
from tests.command_reference import COMMANDS
from tests.stores import fill

EXECUTABLE = Path(sys.executable).with_name("sensebase")


def imported_by(*arguments):
    command = [sys.executable, "-X", "importtime", "-m", "sensebase", *arguments]
    run = subprocess.run(command, capture_output=True, text=True, check=True)
    return {line.rpartition("|")[2].strip().partition(".")[0] for line in run.stderr.splitlines()}


@pytest.mark.parametrize("arguments", [["--help"], ["--version"], ["ingest", "--help"]])
def test_help_waits_for_no_data_library(arguments):
    imported = imported_by(*arguments)
    assert "typer" in imported
    assert not imported & {"duckdb", "numpy", "pyarrow", "rich", "torch"}


def test_the_version(cli):
    assert cli("--version").out == f"sensebase {sensebase.__version__}\n"


def test_help_lists_every_command_whole(cli):
    page = cli("--help").out
    assert all(f"\n  {name} " in page for name in COMMANDS)
    assert "...\n" not in page.partition("\n")[2]
    assert max(map(len, page.splitlines())) <= 80


@pytest.mark.parametrize("name", COMMANDS)
def test_help_fits_and_its_example_can_be_pasted(cli, name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = cli(*name.split(), "--help").out
    assert max(map(len, page.splitlines())) <= 80
    example = page.partition("Example:\n")[2].partition("\n\n")[0]
    words, start = shlex.split(example.replace("\\\n", "")), ["sensebase", *name.split()]
    assert words[: len(start)] == start
    # This refuses an unknown option, a value of the wrong type and a missing argument.
    COMMANDS[name].make_context(name, words[len(start) :])


def help_of(command, option):
    return next(param.help for param in COMMANDS[command].params if param.name == option)


def test_every_option_is_described_in_sentences():
    for name, command in COMMANDS.items():
        for param in command.params:
            assert (param.help or "").partition("  [default")[0].endswith("."), (name, param.name)


@pytest.mark.parametrize(
    ("option", "verbs"),
    [
        ("layers", {"embed": "Store", "geometry": "Analyse", "tag": "Sum", "drop": "Remove"}),
        ("where", {"ingest": "Embed", "lookup": "Learn", "wsd": "Test", "neighbors": "Search"}),
    ],
)
def test_an_option_of_several_meanings_says_which_it_has(option, verbs):
    assert {command: help_of(command, option).split()[0] for command in verbs} == verbs


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("sim", ["similarity"]),
        ("induce --tr", ["--transform"]),
        ("induce --tokens ''", ["targets", "all"]),
        ("induce --model ''", ["m"]),
        ("wsd --store elsewhere --train ''", []),
    ],
)
def test_completion_in_bash(db, tmp_path, typed, offered):
    fill(db)
    script = f"""
        eval "$(sensebase --show-completion)"
        COMP_WORDS=(sensebase {typed})
        COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
        _sensebase_completion sensebase
        echo "${{COMPREPLY[@]}}"
    """
    path = f"{EXECUTABLE.parent}{os.pathsep}{os.environ['PATH']}"
    variables = os.environ | {"PATH": path, "SENSEBASE_STORE": str(db.path)}
    run = subprocess.run(
        ["bash", "-c", script], env=variables, cwd=tmp_path, capture_output=True, text=True
    )
    assert (run.stdout.split(), run.stderr) == (offered, "")


def test_a_long_message_wraps_but_its_remedy_can_be_pasted(db, cli, monkeypatch):
    fill(db)
    assert cli("similarity").err.count("\n") == 1
    monkeypatch.setenv("COLUMNS", "30")
    *prose, remedy = cli("similarity").err.splitlines()
    assert max(map(len, prose)) <= 30
    assert " ".join(prose) == "Error: m has no cls sentence vectors in the store. Add them:"
    assert remedy == f"  sensebase embed --model m --tokens none --pool cls --store {db.path}"


@pytest.mark.parametrize("rows", [3, 100_000])
def test_a_reader_that_stops_early_causes_no_complaint(db, rows):
    command = [EXECUTABLE, "sql", f"FROM range({rows})", "--format", "csv", "--store", db.path]
    buffered = os.environ | {"PYTHONUNBUFFERED": ""}
    with subprocess.Popen(command, stdout=PIPE, stderr=PIPE, env=buffered) as process:
        process.stdout.close()
        assert process.stderr.read() == b""


def test_a_pipe_gets_utf_8_whatever_the_locale(db):
    command = [EXECUTABLE, "sql", "SELECT chr(27827) AS word", "--store", db.path]
    run = subprocess.run(
        command, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "cp1252"}
    )
    assert run.stdout.decode().split() == ["word", "────", "河"]


def test_libraries_warn_only_when_asked_to(db):
    script = """if True:
        import logging, warnings, sensebase.cli.main as cli, sensebase.store.log.commits as log

        def exists(self, real=log.Log.exists):
            warnings.warn("old call", FutureWarning)
            logging.getLogger("library").warning("building a cache")
            logging.getLogger("sensebase.store").warning("our own")
            return real(self)

        log.Log.exists = exists
        cli.main()
    """

    def printed(*flags):
        command = [sys.executable, *flags, "-c", script, "info", "--store", db.path]
        return subprocess.run(command, capture_output=True, text=True, check=True).stderr

    assert set(printed().splitlines()) == {"our own"}
    assert "old call" in printed("-Wdefault")

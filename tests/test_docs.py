"""The manual is true: its examples run, and its reference matches the code."""

import doctest
import re
import shlex
import shutil
from pathlib import Path

import pytest
import typer
from matplotlib import pyplot as plt

import nearkin
import nearkin.distributed
from nearkin.cli import main
from nearkin.cli.app import app

ROOT = Path(__file__).parent.parent
PAGES = {
    page.relative_to(ROOT).as_posix(): page.read_text("utf-8")
    for page in [
        ROOT / "README.md",
        ROOT / "examples/README.md",
        *sorted(ROOT.glob("docs/**/*.md")),
    ]
}
PUBLIC = {
    module.__name__: {name: getattr(module, name) for name in module.__all__}
    for module in (nearkin, nearkin.plot, nearkin.distributed)
}


def blocks(text, language):
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def commands(text):
    """The arguments of each `nearkin` line, from the blocks that work on the example tables."""
    return [
        shlex.split(line, comments=True)[1:]
        for block in blocks(text, "sh")
        if "examples/" in block and "--scheduler" not in block
        for line in block.splitlines()
        if line.startswith("nearkin ")
    ]


@pytest.fixture
def beside_the_examples(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    yield
    plt.close("all")


@pytest.mark.usefixtures("beside_the_examples")
@pytest.mark.filterwarnings("ignore:Outlier label")  # one example shows that case
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(PAGES[page], "python")])
def test_the_python_examples_run_as_one_script(page):
    exec("\n".join(blocks(PAGES[page], "python")), {"__name__": "example"})


@pytest.mark.usefixtures("beside_the_examples")
@pytest.mark.parametrize("page", [page for page in PAGES if commands(PAGES[page])])
def test_the_commands_run_without_a_warning(page, capsys):
    for arguments in commands(PAGES[page]):
        assert (main(arguments), capsys.readouterr().err) == (0, ""), arguments


@pytest.mark.usefixtures("beside_the_examples")
@pytest.mark.parametrize(
    "example",
    [
        pytest.param(example, id=f"{module}.{example.name}")
        for module, members in PUBLIC.items()
        for name, member in members.items()
        for example in doctest.DocTestFinder().find(member, name, globs={})
        if example.examples
    ],
)
def test_the_docstring_examples_print_what_they_say(example):
    assert not doctest.DocTestRunner().run(example).failed


def test_every_flag_is_in_the_manual():
    flags = {
        flag
        for command in typer.main.get_command(app).commands.values()
        for parameter in command.params
        for flag in parameter.opts
        if flag.startswith("-")
    }
    manual = PAGES["docs/reference/command-line.md"] + PAGES["docs/reference/files.md"]
    assert flags == set(re.findall(r"`(--?[a-z][a-z-]*)", manual)) - {"--help", "--version"}

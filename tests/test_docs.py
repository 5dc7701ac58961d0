"""The manual is true: its examples run, and its docstrings match the signatures."""

import doctest
import inspect
import math
import re
import shlex
import shutil
import zlib
from pathlib import Path

import numpy as np
import pytest
import typer
from matplotlib import pyplot as plt
from numpydoc.docscrape import NumpyDocString

import nearkin
import nearkin.distributed
from nearkin.cli import main
from nearkin.cli.app import app
from tests.cli.conftest import COMPILE_NOTE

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
    for module in (nearkin, nearkin.spatial, nearkin.plot, nearkin.distributed)
}
CLASSES_AND_FUNCTIONS = {
    f"{module}.{name}": member
    for module, members in PUBLIC.items()
    for name, member in members.items()
}
# Inherited methods count, unless they come from scikit-learn, which documents its own.
METHODS = {
    f"{owner}.{name}": method
    for owner, member in CLASSES_AND_FUNCTIONS.items()
    if inspect.isclass(member)
    for name, method in inspect.getmembers(member, inspect.isfunction)
    if not name.startswith("_") and method.__module__.startswith("nearkin")
}
DOCUMENTED = CLASSES_AND_FUNCTIONS | METHODS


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


def docstring(name):
    return NumpyDocString(inspect.getdoc(DOCUMENTED[name]) or "")


def parameters(name):
    """The real parameters, by the names that numpydoc gives them, as in `**params`."""
    if DOCUMENTED[name] is nearkin.NearkinWarning:  # its constructor is the built-in one
        return {}
    return {
        str(each.replace(annotation=each.empty, default=each.empty)): each
        for each in inspect.signature(DOCUMENTED[name]).parameters.values()
        if each.name != "self"
    }


def embed(texts):
    """Stands in for the language model of the guide to semantic search, which needs a network."""
    seeds = [zlib.crc32(text.encode()) for text in texts]
    return np.float32([np.random.default_rng(seed).normal(size=384) for seed in seeds])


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
    exec("\n".join(blocks(PAGES[page], "python")), {"__name__": "example", "embed": embed})


@pytest.mark.usefixtures("beside_the_examples")
@pytest.mark.parametrize("page", [page for page in PAGES if commands(PAGES[page])])
def test_the_commands_run_without_a_warning(page, capsys):
    for arguments in commands(PAGES[page]):
        status = main(arguments)
        assert (status, COMPILE_NOTE.sub("", capsys.readouterr().err)) == (0, ""), arguments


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


@pytest.mark.parametrize("name", DOCUMENTED)
def test_the_docstring_describes_each_parameter_in_order(name):
    doc = docstring(name)
    described = [
        each for entry in doc["Parameters"] if entry.desc for each in entry.name.split(", ")
    ]
    assert doc["Summary"]
    assert described == list(parameters(name))


@pytest.mark.parametrize("name", DOCUMENTED)
def test_the_docstring_gives_the_real_defaults(name):
    stated = {
        each: eval(entry.type.partition("default=")[2], {"inf": math.inf, "np": np})
        for entry in docstring(name)["Parameters"]
        if "default=" in entry.type
        for each in entry.name.split(", ")
    }
    real = {
        key: each.default
        for key, each in parameters(name).items()
        if each.default is not each.empty
    }
    assert dict.fromkeys(real) | stated == real  # a default of None may go unstated


@pytest.mark.parametrize("name", [key for key in DOCUMENTED if inspect.isfunction(DOCUMENTED[key])])
def test_the_docstring_says_what_is_returned(name):
    returns_something = inspect.signature(DOCUMENTED[name]).return_annotation not in (None, "None")
    assert bool(docstring(name)["Returns"]) == returns_something


@pytest.mark.parametrize("name", CLASSES_AND_FUNCTIONS)
def test_the_docstring_has_an_example(name):
    own_docstring = DOCUMENTED[name].__doc__ or ""
    assert doctest.DocTestParser().get_examples(own_docstring)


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

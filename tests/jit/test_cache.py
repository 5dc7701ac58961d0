import multiprocessing
import shutil
import signal

import numpy as np
import pytest
from llvmlite.binding import ExecutionEngine
from numba import config

from nearkin._jit import cache
from nearkin._jit.compile import kernel


def double(values):
    for position in range(len(values)):
        values[position] *= 2


def compiles_again():
    """Run the function as a new process would, and say whether it had to be compiled."""
    compiled, values = kernel(double), np.arange(3.0)
    compiled(values)
    assert values.tolist() == [0, 2, 4]
    return bool(compiled.stats.cache_misses)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    config.reload_config()
    yield tmp_path
    monkeypatch.undo()
    config.reload_config()


def test_a_kernel_is_compiled_once_until_any_kernel_source_changes(monkeypatch):
    assert [compiles_again(), compiles_again()] == [True, False]
    monkeypatch.setattr(cache, "sources_digest", lambda: b"edited")
    assert [compiles_again(), compiles_again()] == [True, False]


@pytest.mark.parametrize("damage", [lambda old: b"", lambda old: old[:-9], lambda old: old[::-1]])
def test_a_damaged_entry_is_replaced(folder, damage):
    compiles_again()
    (entry,) = folder.rglob("*.nbk")
    entry.write_bytes(damage(entry.read_bytes()))
    assert [compiles_again(), compiles_again()] == [True, False]


def test_kernels_run_when_no_folder_is_writable(monkeypatch):
    monkeypatch.setattr(cache, "_is_writable", lambda folder: False)
    assert [compiles_again(), compiles_again()] == [True, True]


def test_a_read_only_folder_is_read_and_the_next_one_takes_what_it_lacks(folder, monkeypatch):
    first, second = folder / "first", folder / "second"
    monkeypatch.setattr(cache, "_folders", lambda source: [first, second])
    compiles_again()
    is_writable = cache._is_writable
    monkeypatch.setattr(
        cache, "_is_writable", lambda folder: folder != first and is_writable(folder)
    )
    assert not compiles_again()
    assert not second.exists()
    monkeypatch.setattr(cache, "sources_digest", lambda: b"edited")
    assert [compiles_again(), compiles_again()] == [True, False]
    assert len(list(second.iterdir())) == 1


def test_kernels_run_when_an_entry_can_be_neither_read_nor_replaced(folder):
    compiles_again()
    (entry,) = folder.rglob("*.nbk")
    entry.unlink()
    entry.mkdir()
    assert [compiles_again(), compiles_again()] == [True, True]
    assert list(entry.parent.iterdir()) == [entry]


def test_a_folder_that_is_emptied_during_a_run_stops_no_kernel(folder):
    compiled = kernel(double)
    compiled(np.arange(3.0))
    shutil.rmtree(next(folder.iterdir()))
    values = np.arange(3)
    compiled(values)
    assert values.tolist() == [0, 2, 4]


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_eight_processes_fill_an_empty_cache_at_once(folder):
    context = multiprocessing.get_context("fork")
    all_ready = context.Barrier(8)

    def start_cold():
        all_ready.wait()
        compiles_again()
        assert not compiles_again()

    processes = [context.Process(target=start_cold) for _ in range(8)]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    assert [process.exitcode for process in processes] == [0] * 8
    assert [path.suffix for path in folder.rglob("*") if path.is_file()] == [".nbk"]
    assert not compiles_again()


def test_the_digest_covers_callees_in_other_files(folder, monkeypatch):
    monkeypatch.setattr(cache, "_PACKAGE", folder)
    digests = set()
    for body in ("return 1", "return 2"):
        (folder / "callee.py").write_text(f"from nearkin._jit.compile import inlined\n{body}")
        digests.add(cache.sources_digest.__wrapped__())
    assert len(digests) == 2


def test_the_digest_covers_the_formula_of_every_distance(folder, monkeypatch):
    copy = shutil.copytree(
        cache._PACKAGE / "metrics", folder / "metrics", ignore=shutil.ignore_patterns("__pycache__")
    )
    monkeypatch.setattr(cache, "_PACKAGE", folder)
    formulas = [path for path in copy.glob("*.py") if b"def measure(self" in path.read_bytes()]
    assert copy / "canberra_braycurtis.py" in formulas
    for path in formulas:
        before = cache.sources_digest.__wrapped__()
        path.write_bytes(path.read_bytes() + b"# edited\n")
        assert cache.sources_digest.__wrapped__() != before, path.name


def test_ctrl_c_in_a_callback_of_llvm_is_raised_after_the_compile(monkeypatch):
    find = ExecutionEngine._find_module_ptr

    def interrupted(*arguments):
        signal.raise_signal(signal.SIGINT)
        return find(*arguments)

    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with monkeypatch.context() as patch:
            patch.setattr(ExecutionEngine, "_find_module_ptr", interrupted)
            with pytest.raises(KeyboardInterrupt):
                compiles_again()
    finally:
        signal.signal(signal.SIGINT, usual)
    assert not compiles_again()

import io
import os
import stat
import subprocess
import sys

import pytest

from nearkin._atomic import atomic_write

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files and limits")


@pytest.fixture
def old(tmp_path):
    path = tmp_path / "out"
    path.write_bytes(b"old")
    return path


def write(path, content=b"new", error=None):
    with atomic_write(path) as file:
        file.write(content)
        if error:
            raise error


def test_the_old_file_stays_until_the_block_ends(old):
    with atomic_write(old) as file:
        file.write(b"new")
        file.flush()
        assert old.read_bytes() == b"old"
    assert old.read_bytes() == b"new"
    assert list(old.parent.iterdir()) == [old]


def test_an_interruption_leaves_the_old_file_and_no_draft(old):
    with pytest.raises(KeyboardInterrupt):
        write(old, error=KeyboardInterrupt)
    assert old.read_bytes() == b"old"
    assert list(old.parent.iterdir()) == [old]


@posix_only
@pytest.mark.parametrize(
    ("mishap", "message"),
    [
        ("file.flush(); os.kill(os.getpid(), 9)", ""),
        ("resource.setrlimit(resource.RLIMIT_FSIZE, (10, 10))", "File too large"),
    ],
    ids=["killed", "no room"],
)
def test_a_mishap_in_mid_write_leaves_the_old_file(old, mishap, message):
    script = (
        "import os, resource, sys\n"
        "from nearkin._atomic import atomic_write\n"
        f"with atomic_write(sys.argv[1]) as file: file.write(bytes(100)); {mishap}"
    )
    done = subprocess.run([sys.executable, "-c", script, old], capture_output=True, text=True)
    assert done.returncode == (1 if message else -9)
    assert message in done.stderr
    assert old.read_bytes() == b"old"


def test_the_block_may_close_the_file(old):
    with atomic_write(old) as file, io.TextIOWrapper(file, "utf-8") as text:
        text.write("né")
    assert old.read_bytes() == "né".encode()


@posix_only
def test_permissions_are_those_that_open_would_leave(old):
    fresh = old.with_name("f" * 255)
    write(fresh)
    assert fresh.stat().st_mode == old.stat().st_mode
    old.chmod(0o600)
    write(old)
    assert stat.S_IMODE(old.stat().st_mode) == 0o600


def test_a_read_only_file_is_refused(old, monkeypatch):
    monkeypatch.setattr(os, "access", lambda *_: False)  # root may write to anything
    with pytest.raises(PermissionError):
        write(old)
    assert old.read_bytes() == b"old"


@posix_only
def test_a_link_is_followed(old):
    link = old.with_name("link")
    link.symlink_to(old)
    write(link)
    assert link.is_symlink()
    assert old.read_bytes() == b"new"


@posix_only
def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write(pipe)
        assert reader.read() == b"new"


def test_errors_name_the_path_that_was_given(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent.+out'"):
        write(tmp_path / "absent" / "out")
    with pytest.raises(OSError, match=tmp_path.name):
        write(tmp_path)

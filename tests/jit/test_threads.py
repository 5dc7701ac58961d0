import threading

import joblib
import pytest

from nearkin._jit import threads


def test_results_keep_the_order_of_tasks_and_threads_really_overlap():
    meeting = threading.Barrier(3, timeout=60)

    def work(task):
        meeting.wait()
        return threads.run(abs, [-task, task], 2)

    assert threads.run(work, range(9), 3) == [[task, task] for task in range(9)]


@pytest.mark.parametrize(
    ("failure", "endless"), [(KeyboardInterrupt, 0), (KeyboardInterrupt, 1), (ValueError, 1)]
)
def test_ctrl_c_ends_all_tasks_at_their_next_checkpoint_and_an_error_the_later(failure, endless):
    started, meeting = [], threading.Barrier(2, timeout=60)

    def work(task):
        started.append(task)
        meeting.wait()
        while task == endless:
            threads.checkpoint()
        raise failure

    with pytest.raises(failure):
        threads.run(work, range(100), 2)
    assert sorted(started) == [0, 1]
    assert threads.run(abs, [-1, -2], 2) == [1, 2]


def test_the_first_tasks_error_is_raised_though_another_came_sooner():
    meeting, abandoned = threading.Barrier(3, timeout=60), threading.Event()

    def work(task):
        meeting.wait()
        try:
            while task == 2:
                threads.checkpoint()
        finally:
            if task == 2:
                abandoned.set()
        if task == 0:
            abandoned.wait(60)
            threads.checkpoint()
        raise ValueError(f"task {task}")

    with pytest.raises(ValueError, match="task 0"):
        threads.run(work, range(3), 3)


def test_thread_count(monkeypatch):
    monkeypatch.setattr(threads, "_usable_cores", lambda: 8)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert [threads.thread_count(n) for n in (None, 3, -1, -2, -99)] == [8, 3, 8, 7, 1]
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    assert [threads.thread_count(n) for n in (None, 3)] == [2, 3]
    with pytest.raises(ValueError, match="n_jobs"):
        threads.thread_count(0)


@pytest.mark.parametrize("count", [0, 1, 5, 64, 1001])
@pytest.mark.parametrize(("longest", "multiple"), [(0, 1), (7, 1), (64, 8), (10_000, 6)])
def test_spans_cover_the_range_once(count, longest, multiple):
    pieces = threads.chunk_slices(count, longest, 3, multiple)
    assert [item for piece in pieces for item in range(count)[piece]] == list(range(count))
    assert all(piece.start % multiple == 0 for piece in pieces)
    assert all(piece.stop - piece.start < max(1, longest) + multiple for piece in pieces)


def test_the_usable_cores_are_those_that_joblib_counts():
    assert threads._usable_cores() == joblib.cpu_count()


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({}, 8),
        ({"cpu.max": "max 100000\n"}, 8),
        ({"cpu.max": "250000 100000\n"}, 3),
        ({"cpu.max": "5000 100000\n"}, 1),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 8),
        ({"cpu/cpu.cfs_quota_us": "200000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 2),
    ],
)
def test_the_usable_cores_heed_affinity_and_a_containers_quota(files, cores, tmp_path, monkeypatch):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(threads, "_CGROUP", tmp_path)
    monkeypatch.setattr(threads.os, "cpu_count", lambda: 16)
    monkeypatch.setattr(threads.os, "sched_getaffinity", lambda _: range(8), raising=False)
    monkeypatch.delenv("LOKY_MAX_CPU_COUNT", raising=False)
    assert threads._usable_cores.__wrapped__() == cores

import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

from vrail_pl._utils.worker import ProcessWorker, Worker


@pytest.mark.parametrize("kind", [Worker, ProcessWorker])
def test_calls_reach_one_adopted_object_in_order(kind):
    with kind() as worker:
        worker.adopt(numbers := [0])
        worker.send(list.append, numbers, 1)
        worker.send(list.extend, numbers, numbers)
        assert worker.call(tuple, numbers) == (0, 1, 0, 1)
        assert (worker.call(os.getpid) == os.getpid()) == (kind is Worker)


def test_leaving_waits_for_what_was_sent_despite_a_signal_to_the_whole_job(tmp_path):
    with ProcessWorker() as worker:
        child = psutil.Process(worker.call(os.getpid))
        worker.send(time.sleep, 0.2)
        worker.send((tmp_path / "done").touch)
        child.send_signal(signal.SIGTERM)
    assert (tmp_path / "done").exists() and not child.is_running()


def test_after_a_kill_it_does_what_was_sent_but_does_not_linger(tmp_path):
    script = """
import os, pathlib, time
from vrail_pl._utils.worker import ProcessWorker
worker = ProcessWorker()
worker.wait()
worker.send(time.sleep, 0.1)
worker.send(pathlib.Path("done").touch)
worker.send(time.sleep, 600)
os._exit(9)
"""
    # It shares standard error, so this returns only when it has ended too.
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, stderr=subprocess.PIPE, timeout=60)
    assert (tmp_path / "done").exists()


def test_a_worker_that_died_is_an_error_to_send_to_but_not_to_wait_for():
    with ProcessWorker() as worker:
        worker.send(os._exit, 1)
        assert not worker.wait()
        with pytest.raises(OSError):
            for _ in range(100):
                worker.send(int)
                time.sleep(0.01)

import re
import sys
from pathlib import Path

import pytest
import torch
from running import quick_fit

from vrail_pl import load_run
from vrail_pl.runs.checkpoints import read_checkpoint, write_checkpoint

REPLAY_BYTES = 64 << 20


def counters():
    """This process's peak memory and all that it has read, in bytes."""
    text = Path("/proc/self/status").read_text() + Path("/proc/self/io").read_text()
    peak, read = (int(re.search(rf"{name}:\s+(\d+)", text)[1]) for name in ("VmHWM", "rchar"))
    return 1024 * peak, read


@pytest.mark.skipif(sys.platform != "linux", reason="It reads Linux's counters.")
def test_a_large_replay_takes_no_memory_and_no_reading_to_open_and_evaluate(tmp_path, command):
    quick_fit(tmp_path / "run")
    path = tmp_path / "run" / "last.ckpt"
    checkpoint = read_checkpoint(path)
    checkpoint["ReplayDataModule"]["buffer"]["values"] = torch.ones(REPLAY_BYTES // 4)
    write_checkpoint(checkpoint, path)
    del checkpoint

    def cost(work):
        Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
        before = counters()
        work()
        return [after - then for after, then in zip(counters(), before, strict=True)]

    def use():
        assert load_run(path.parent).episodes
        for which in "--best", "--last":
            assert command("evaluate", path.parent, which, "--episodes=1")[0] == 0

    assert max(cost(use)) < REPLAY_BYTES / 3
    assert cost(lambda: read_checkpoint(path))[1] > REPLAY_BYTES

import os
import subprocess
import sys

import numpy as np

from vrail_pl._utils.jit import kernel

NAME_A_KERNEL = "from vrail_pl._utils.jit import kernel; print(kernel(lambda: 0).__qualname__)"


def test_processors_that_share_a_cache_do_not_share_file_names():
    def name(**processor):
        command = [sys.executable, "-c", NAME_A_KERNEL]
        return subprocess.check_output(command, env=os.environ | processor, text=True)

    assert name() != name(NUMBA_CPU_NAME="generic")


def test_machine_code_under_another_entrys_number_is_not_run(home):
    (home / "summing.py").write_text("def first(x):\n    return x[0]\n")
    sys.path.append(str(home))
    from summing import first

    def fresh():
        first.__qualname__ = "first"
        return kernel(first)

    whole, real = np.array([3]), np.array([0.5])
    compiled = fresh()
    assert (compiled(whole), compiled(real)) == (3, 0.5)
    cached = fresh()
    assert cached(whole) == 3 and cached.stats.cache_hits

    one, two = sorted(home.rglob("*.nbc"))
    one.write_bytes(two.read_bytes())  # As when two processes both took the number 1.
    assert fresh()(whole) == 3

"""How fast a study is, how it scales with jobs, and how it copes with 500 runs.

    python benchmarks/study.py [speed] [scale]

`speed` needs two idle cores and Stable-Baselines3. `scale` needs psutil, and Chromium to time the
report. Times are of whole commands: imports, W&B logs, checkpoints and the report are included.
"""

import argparse
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

TABLE_1 = ["paper/dqn", "paper/linear", "paper/quad", "--seeds", "0-9"]
TINY = ["dqn", "quad", "--steps=250", "--evaluation={episodes: 1, final_episodes: 1}", "--jobs=1"]
PEER = Path(__file__).parent / "peers" / "sb3_dqn.py"
PEER_STEPS = 100_000


def command(words: list[str], out: Path) -> list[str]:
    study = [sys.executable, "-m", "vrail_pl", "study", *words]
    return [*study, "--out", str(out), "--wandb.mode", "offline"]


def seconds(words: list[str]) -> float:
    start = time.perf_counter()
    subprocess.run(words, check=True, capture_output=True)
    return time.perf_counter() - start


def speed(scratch: Path, peer_steps: int) -> None:
    seconds(command([*TABLE_1[:3], "--seeds", "0", "--cycles", "1"], scratch / "compiling"))
    two, one = (seconds(command([*TABLE_1, "--jobs", jobs], scratch / jobs)) for jobs in "21")
    print(f"Table 1: {two:.1f} s with 2 jobs, {one:.1f} s with 1, a ratio of {one / two:.2f}")
    printed = subprocess.check_output([sys.executable, PEER, "taxi", str(peer_steps)], text=True)
    peer = float(printed.split()[-1]) * PEER_STEPS / 1e6
    print(f"Stable-Baselines3, {PEER_STEPS:,} steps: {peer:.1f} s. Table 1 took {two / peer:.2f}×")


def peak_megabytes(words: list[str]) -> tuple[float, float]:
    """The resident size of the command's own process, and of the largest one that it starts."""
    study = psutil.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    own = worker = 0
    while study.poll() is None:
        with suppress(psutil.Error):
            own = max(own, study.memory_info().rss)
            worker = max([worker, *(x.memory_info().rss for x in study.children(recursive=True))])
        time.sleep(0.2)
    if study.returncode:
        raise SystemExit(f"{' '.join(words)} failed.")
    return own / 1e6, worker / 1e6


def scale(scratch: Path) -> None:
    seconds(command([*TINY, "--seeds", "0"], scratch / "warming"))  # Compiling takes memory.
    for runs in 50, 500:
        out = scratch / str(runs)
        own, worker = peak_megabytes(command([*TINY, "--seeds", f"0-{runs // 2 - 1}"], out))
        page = out / "report.html"
        line = f"{runs} runs: {own:.0f} MB in the command, {worker:.0f} MB in its worker"
        line += f", a report of {page.stat().st_size / 1e6:.2f} MB"
        if browser := shutil.which("chromium"):
            options = ["--headless", "--no-sandbox", f"--user-data-dir={scratch / 'profile'}"]
            offline = [
                "--disable-background-networking",
                "--disable-component-update",
                "--no-first-run",
                "--host-resolver-rules=MAP * ~NOTFOUND",
            ]
            shot = f"--screenshot={scratch / 'report.png'}"
            line += (
                f", drawn in {seconds([browser, *options, *offline, shot, page.as_uri()]):.1f} s"
            )
        print(line, flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="speed|scale")
    parser.add_argument("--peer-steps", type=int, default=PEER_STEPS, help="fewer are scaled up")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - {"speed", "scale"}:
        parser.error(f"There is no part {min(unknown)}.")
    with TemporaryDirectory() as folder:
        if not arguments.parts or "speed" in arguments.parts:
            speed(Path(folder), arguments.peer_steps)
        if not arguments.parts or "scale" in arguments.parts:
            scale(Path(folder))

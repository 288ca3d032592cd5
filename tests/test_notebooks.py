"""Every notebook runs from top to bottom, with its `parameters` cell turned down."""

from pathlib import Path

import nbformat
import pytest
from jupyter_client import AsyncKernelManager
from jupyter_core.utils import run_sync
from nbclient import NotebookClient

NOTEBOOKS = Path(__file__).parents[1] / "notebooks"
SHORT = """
%env LOKY_MAX_CPU_COUNT=1
SEEDS = "0"
SETTINGS = {"steps": 1200, "evaluation.final_episodes": 2, "wandb.mode": "disabled"}
"""
# What each must show by its end.
EXPECTED = {
    "first_run": ["image/png", "What matters most", "Φ = "],
    "own_environment": ["has_parcel=", "Against plain", "transferred"],
    "paper_figures": ["image/png", "538 / 563 / 594 / 660", "Figure 5"],
}


@pytest.fixture(scope="module")
def kernel():
    """One for all the notebooks, since importing torch takes longer than any of them."""
    manager = AsyncKernelManager(kernel_name="python3")
    yield manager
    if manager.has_kernel:
        run_sync(manager.shutdown_kernel)(now=True)


@pytest.mark.parametrize("path", sorted(NOTEBOOKS.glob("*.ipynb")), ids=lambda path: path.stem)
def test_a_notebook_runs(path, kernel, tmp_path):
    notebook = nbformat.read(path, as_version=4)
    [parameters] = [x for x in notebook.cells if "parameters" in x.metadata.get("tags", ())]
    parameters.source = f"%reset -f\nimport os\nos.chdir({str(tmp_path)!r})\ndel os\n{SHORT}"
    client = NotebookClient(notebook, km=kernel, timeout=300)
    try:
        client.execute()
    finally:
        if client.kc:
            client.kc.stop_channels()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    shown = str([dict(x.get("data", x)) for x in outputs])
    assert [text for text in EXPECTED[path.stem] if text not in shown] == []
    assert not list(tmp_path.rglob("error.txt"))

"""What the fork server imports, once for all the workers."""

import signal
from importlib import import_module

from vrail_pl._utils.importing import quick_imports

# The study answers Ctrl-C. Here it would only print a traceback from somewhere inside torch.
_previous = signal.signal(signal.SIGINT, signal.SIG_IGN)
try:
    with quick_imports():
        import_module("vrail_pl.runs.fitting")
        import_module("vrail_pl.runs.training")
finally:
    signal.signal(signal.SIGINT, _previous)

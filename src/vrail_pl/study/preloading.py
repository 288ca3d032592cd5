"""What the fork server imports, once for all the workers."""

import gc
import signal
from importlib import import_module

# The study answers Ctrl-C. Here it would only print a traceback from somewhere inside torch.
_previous = signal.signal(signal.SIGINT, signal.SIG_IGN)
gc.disable()  # Imports make little garbage, and looking for it costs a second.
try:
    import_module("vrail_pl.runs.fitting")
    import_module("vrail_pl.runs.training")
finally:
    gc.freeze()  # So that collecting each run's garbage does not walk through torch.
    gc.enable()
    signal.signal(signal.SIGINT, _previous)

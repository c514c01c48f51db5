"""`python -m stook_services.supervision.tether MODULE ARGS` runs a module until its parent dies.

The parent holds the other end of standard input, which closes however the parent ends.
"""

import os
import runpy
import signal
import sys
import threading


def tethered(module: str, *arguments: str) -> list[str]:
    return [sys.executable, "-P", "-m", "stook_services.supervision.tether", module, *arguments]


def _end_with_parent() -> None:
    while os.read(0, 1024):
        pass
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    threading.Thread(target=_end_with_parent, daemon=True).start()
    del sys.argv[0]
    runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)

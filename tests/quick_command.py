"""python -m tests.quick_command NAME [flags]: a command, with the tests' own shortcuts."""

import runpy
import sys

from tests import shortcuts
from tfsumm import runtime

if __name__ == "__main__":
    runtime.start_tensorflow()
    shortcuts.take()
    runpy.run_module(f"tfsumm.{sys.argv.pop(1)}", run_name="__main__")

"""Checks too large for the tests: `.venv/bin/python packaging/check_release.py KIND`."""

import argparse
import importlib
import sys

from toolbox import ROOT


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=("linux", "windows", "pip", "amd", "dlls", "wheels", "agents"))
    parser.add_argument("steps", nargs="*", help="only these, on what an earlier run installed")
    arguments = parser.parse_args()
    sys.path.append(str(ROOT))  # for tests.support
    steps = {step.__name__: step for step in importlib.import_module(f"checks.{arguments.kind}").STEPS}
    if unknown := set(arguments.steps) - set(steps):
        parser.error(f"no step {', '.join(unknown)}; there are {', '.join(steps)}")
    for name in arguments.steps or steps:
        steps[name]()
        print(f"passed: {name}", flush=True)


if __name__ == "__main__":
    main()

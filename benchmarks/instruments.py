"""Open recordings with no hint, and report how well their views obey one geometry, and how long that took.

python benchmarks/instruments.py RECORDING...
"""

import sys
import time
from pathlib import Path

import napari_lapepi as lapepi


def main(paths: list[Path]) -> None:
    print("| Recording | What was found | Seconds to open |\n|---|---|---|")
    for path in paths:
        seconds = []
        for _ in range(2):  # the first time also loads libraries
            start = time.perf_counter()
            field = lapepi.read(path)
            seconds.append(time.perf_counter() - start)
        print(f"| {path.name} | {field.hints.calibration} | {min(seconds):.1f} |")


if __name__ == "__main__":
    main([Path(argument) for argument in sys.argv[1:]])

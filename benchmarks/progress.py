"""How evenly each step's progress moves, on one large frame and on a recording."""

import time

import numpy as np

from napari_lapepi import LightField
from napari_lapepi.core.step import Step
from napari_lapepi.pipeline.steps import STEPS
from napari_lapepi.simulation.recording import simulate_recording

KEYWORDS = {"reconstruct": {"central": 7, "every": 3}}
NEED_TIME = ("motion", "traces")


def evenness(step: Step, field: LightField) -> str:
    """The step's seconds, the longest for which its bar stands still, and how far it is at most from the time spent."""
    reports = [(time.perf_counter(), 0.0)]

    def progress(done: int, total: int) -> None:
        reports.append((time.perf_counter(), done / total))

    step.function(field, **KEYWORDS.get(step.name, {}), progress=progress)
    times, shares = np.array([*reports, (time.perf_counter(), 1)]).T
    spent = (times - times[0]) / np.ptp(times)
    off = max(np.abs(shares - spent).max(), np.abs(shares[:-1] - spent[1:]).max())
    return f"{np.ptp(times):.1f} | {np.diff(times).max():.1f} | {off:.0%}"


def main() -> None:
    inputs = {
        "frame": simulate_recording(cells=300, frames=2, views=15, shape=(84, 108)).field.at(T=1),
        "recording": simulate_recording(cells=20, frames=100, views=7, shape=(32, 40)).field,
    }
    print("| Step | Seconds | Longest standstill | Off by at most |\n|---|---|---|---|")
    for step in STEPS.values():
        for name, field in inputs.items():
            if "T" in field.axes or step.name not in NEED_TIME:
                evenness(step, field)  # loads its libraries
                print(f"| {step.title}, {name} | {evenness(step, field)} |", flush=True)


if __name__ == "__main__":
    main()

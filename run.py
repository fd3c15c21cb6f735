"""Set up a private environment in .venv, and run something in it.

python run.py demo        analyse simulated neurons: in napari, or without a display to files
python run.py test        all tests, with a virtual display if there is no real one
python run.py lint        ruff, mypy, the import rules and the manifest
python run.py benchmark   time every feature; or name another script of benchmarks/, such as volumes
python run.py cuda        the tests and benchmarks that need an NVIDIA GPU

Further arguments go to the command that is run.
"""

import hashlib
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
BIN = ROOT / ".venv" / ("Scripts" if os.name == "nt" else "bin")
DISPLAY_PACKAGES = [
    *("xvfb", "xauth", "libgl1", "libegl1", "libgl1-mesa-dri", "libglib2.0-0", "libdbus-1-3", "libfontconfig1"),
    *("libxkbcommon-x11-0", "libxcb-cursor0", "libxcb-icccm4", "libxcb-image0", "libxcb-keysyms1", "libxcb-randr0"),
    *("libxcb-render-util0", "libxcb-shape0", "fonts-dejavu-core"),
]


def call(*command: str | Path) -> None:
    if status := subprocess.call(command, cwd=ROOT):
        sys.exit(status)


def install(extra: str) -> None:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("napari-lapepi needs Python 3.11 or later: run this with a newer Python.")
    stamp = BIN.parent / f"{extra}-{hashlib.sha256((ROOT / 'pyproject.toml').read_bytes()).hexdigest()[:12]}"
    if stamp.exists():
        return
    print("Installing into .venv, which takes a few minutes the first time.", flush=True)
    if not BIN.exists():
        venv.create(BIN.parent, with_pip=True, symlinks=os.name != "nt")
    pip = (BIN / "python", "-m", "pip", "install", "--quiet", "--disable-pip-version-check")
    if not shutil.which("nvidia-smi") or subprocess.call(["nvidia-smi", "-L"], stdout=subprocess.DEVNULL):
        subprocess.call([*pip, "torch==2.13.0"])  # the tested release, and the oldest that is allowed
    call(*pip, "--editable", f".[{extra}]")
    stamp.touch()


def display() -> list[str]:
    """The words to put before a command that opens windows."""
    if sys.platform != "linux" or os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"):
        return []
    missing = not shutil.which("xvfb-run")
    if shutil.which("apt-get"):
        plan = subprocess.run(
            ["apt-get", "--simulate", "--no-upgrade", "install", *DISPLAY_PACKAGES], capture_output=True
        )
        missing = missing or b"\nInst " in plan.stdout or bool(plan.returncode)
    if missing:
        admin = ["env", "DEBIAN_FRONTEND=noninteractive"]
        if os.geteuid() != 0:
            admin = ["sudo", "--non-interactive", *admin]
        steps = (["update", "-qq"], ["install", "-qq", "--yes", "--no-upgrade", *DISPLAY_PACKAGES])
        if not shutil.which(admin[0]) or any(subprocess.call([*admin, "apt-get", *step]) for step in steps):
            sys.exit(
                f"The window tests need Xvfb and OpenGL. On Debian: sudo apt-get install {' '.join(DISPLAY_PACKAGES)}"
            )
    return ["xvfb-run", "--auto-servernum", "--server-args=-screen 0 1366x768x24"]


def main(name: str = "", *arguments: str) -> None:
    python = BIN / "python"
    if name == "demo":
        install("qt")
        call(python, "-m", "napari_lapepi", "demo", *arguments)
    elif name == "test":
        install("dev")
        call(*display(), python, "-m", "pytest", *arguments)
    elif name == "lint":
        install("dev")
        call(BIN / "ruff", "check")
        call(BIN / "ruff", "format", "--check")
        call(BIN / "mypy")
        call(BIN / "lint-imports")
        call(BIN / "npe2", "validate", "--imports", "napari.yaml")
    elif name == "benchmark":
        install("dev")
        script, *options = arguments or ["interfaces"]
        call(*(display() if script == "window" else []), python, f"benchmarks/{script}.py", *options)
    elif name == "cuda":
        install("dev")
        call(python, "-m", "pytest", "-m", "cuda")
        call(python, "benchmarks/volumes.py", "speed", "large", "--device", "cuda")
        call(python, "benchmarks/views.py", "speed", "--device", "cuda")
        call(python, "benchmarks/traces.py", "accuracy", "--device", "cuda")
    else:
        sys.exit(__doc__)


if __name__ == "__main__":
    main(*sys.argv[1:])

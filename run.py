"""Set everything up, then run the demo or the tests.

    python run.py demo
    python run.py test [pytest options]

The project is installed into .venv, which later runs reuse. On Debian and Ubuntu, missing system
libraries for Qt, and Xvfb for tests without a screen, are installed with apt-get.
"""

import ctypes
import hashlib
import importlib.util
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
QT_LIBRARIES = {
    "libEGL.so.1": "libegl1",
    "libGL.so.1": "libgl1",
    "libGLX_mesa.so.0": "libglx-mesa0",
    "libX11-xcb.so.1": "libx11-xcb1",
    "libdbus-1.so.3": "libdbus-1-3",
    "libfontconfig.so.1": "libfontconfig1",
    "libglib-2.0.so.0": "libglib2.0-0",
    "libxcb-cursor.so.0": "libxcb-cursor0",
    "libxcb-icccm.so.4": "libxcb-icccm4",
    "libxcb-keysyms.so.1": "libxcb-keysyms1",
    "libxcb-randr.so.0": "libxcb-randr0",
    "libxcb-shape.so.0": "libxcb-shape0",
    "libxkbcommon-x11.so.0": "libxkbcommon-x11-0",
}
XVFB_PROGRAMS = {"xvfb-run": "xvfb", "xauth": "xauth"}


def call(*command):
    """Run a command in the project's folder, and exit with its status if it fails."""
    words = [str(word) for word in command]
    print("+", shlex.join(words), flush=True)
    if status := subprocess.call(words, cwd=ROOT):
        sys.exit(status)


def loads(library):
    try:
        ctypes.CDLL(library)
    except OSError:
        return False
    return True


def install_system_packages(qt, xvfb):
    """Install what Qt, Xvfb and venv need and this Linux machine lacks."""
    wanted = [name for library, name in QT_LIBRARIES.items() if qt and not loads(library)]
    wanted += [name for tool, name in XVFB_PROGRAMS.items() if xvfb and not shutil.which(tool)]
    if not (VENV / "bin/pip").exists() and not importlib.util.find_spec("ensurepip"):
        wanted.append(f"python3.{sys.version_info.minor}-venv")
    if not wanted:
        return
    sudo = [] if os.geteuid() == 0 else ["sudo"]
    if not all(map(shutil.which, [*sudo, "apt-get"])):
        sys.exit(f"Install these packages (Debian's names), then run again: {' '.join(wanted)}")
    apt = [*sudo, "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]
    subprocess.call([*apt, "update"])  # an unrelated source that is down must not stop the install
    call(*apt, "install", "--yes", "--no-install-recommends", *wanted)


def install_project(extra):
    """Install the project into .venv, unless it is there with the present requirements."""
    if not (PYTHON.exists() and shutil.which("pip", path=str(PYTHON.parent))):
        call(sys.executable, "-m", "venv", VENV)
    stamp = VENV / f"installed-{extra}"
    state = hashlib.sha256(bytes(ROOT) + (ROOT / "pyproject.toml").read_bytes()).hexdigest()
    if not stamp.exists() or stamp.read_text() != state:
        call(PYTHON, "-m", "pip", "install", "--editable", f".[{extra}]")
        stamp.write_text(state)


def main(command=None, *arguments):
    if command not in ("demo", "test"):
        sys.exit(__doc__)
    if sys.version_info < (3, 14):  # noqa: UP036
        sys.exit(f"napari-mnn needs Python 3.14 or later, but this is {sys.version.split()[0]}.")
    linux, testing = sys.platform == "linux", command == "test"
    screen = not linux or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))
    if linux:
        install_system_packages(qt=screen or testing, xvfb=testing and not screen)
    install_project("test" if testing else "qt")
    if testing:
        xvfb = [] if screen else ["xvfb-run", "--auto-servernum", "-s", "-screen 0 1920x1200x24"]
        call(*xvfb, PYTHON, "-m", "pytest", *arguments)
    else:
        call(shutil.which("napari-mnn", path=str(PYTHON.parent)), "demo", *arguments)


if __name__ == "__main__":
    main(*sys.argv[1:])

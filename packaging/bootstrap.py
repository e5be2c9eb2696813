"""Sets Trainreel up in .venv, with nothing but the standard library, and then runs it, checks it or bundles it.

python packaging/bootstrap.py run [ARGUMENTS FOR trainreel]
python packaging/bootstrap.py test [ARGUMENTS FOR pytest]
python packaging/bootstrap.py check [lint] [format] [types] [imports]
python packaging/bootstrap.py bundle

It installs the build of PyTorch that suits the NVIDIA card. To choose one, set TRAINREEL_TORCH, as to cpu or cu126.
"""

from __future__ import annotations

import ctypes
import hashlib
import os
import re
import shutil
import signal
import subprocess
import sys
import venv
from collections.abc import Iterable
from pathlib import Path

import torch_builds

ROOT = Path(__file__).resolve().parents[1]
ENVIRONMENT = ROOT / ".venv"
PROGRAMS = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin")
CONSTRAINTS = ROOT / "packaging" / "constraints.txt"
LINKS = ROOT / "packaging" / "typing"
"""Symbolic links that lay the source out as one package, which mypy and import-linter need."""

STATIC_CHECKS = {
    "lint": ["ruff", "check"],
    "format": ["ruff", "format", "--check"],
    "types": ["mypy"],
    "imports": ["lint-imports"],
}

# Each library that Qt loads on Linux, and the Debian package that has it.
WIDGET_LIBRARIES = {
    "libEGL.so.1": "libegl1",
    "libGL.so.1": "libgl1",
    "libglib-2.0.so.0": "libglib2.0-0",
    "libfontconfig.so.1": "libfontconfig1",
    "libdbus-1.so.3": "libdbus-1-3",
    "libxkbcommon.so.0": "libxkbcommon0",
}
X11_LIBRARIES = {
    "libxcb-cursor.so.0": "libxcb-cursor0",
    "libxkbcommon-x11.so.0": "libxkbcommon-x11-0",
    "libxcb-icccm.so.4": "libxcb-icccm4",
    "libxcb-image.so.0": "libxcb-image0",
    "libxcb-keysyms.so.1": "libxcb-keysyms1",
    "libxcb-randr.so.0": "libxcb-randr0",
    "libxcb-render-util.so.0": "libxcb-render-util0",
    "libxcb-shape.so.0": "libxcb-shape0",
    "libxcb-xkb.so.1": "libxcb-xkb1",
    "libX11-xcb.so.1": "libx11-xcb1",
}
WATCHING = ["--set", "training.max_steps_per_second=60", "--set", "stop.max_epochs=off", "--start"]
HEADLESS_COMMANDS = {
    "train",
    "sweep",
    "resume",
    "branch",
    "verify",
    "steer",
    "runs",
    "show",
    "import",
    "serve",
    "inspect",
    "export",
    "predict",
    "evaluate",
    "calibrate",
    "settings",
    "doctor",
    "--help",
    "--version",
}


def call(*command: object, advice: str = "") -> None:
    if status := subprocess.call([str(part) for part in command], cwd=ROOT, stdout=sys.stderr):
        sys.exit(f"This failed with status {status}: {' '.join(map(str, command))}\n{advice}".strip())


def pip_install(programs: Path, *what: object, advice: str = "") -> None:
    """Install into the environment that has this folder of programs, making it if need be."""
    if not shutil.which("pip", path=programs):
        try:
            venv.create(programs.parent, with_pip=True, symlinks=os.name != "nt")
        except (subprocess.CalledProcessError, SystemExit):
            sys.exit("Python cannot make a virtual environment. On Debian or Ubuntu: sudo apt-get install python3-venv")
    python = programs / "python"
    arguments = ["pip", "install", "--quiet", "--constraint", str(CONSTRAINTS), *map(str, what)]
    if uv := shutil.which("uv", path=programs):  # it is several times faster, but does not read pip's settings
        like_pip = ["--python", str(python), "--index-strategy", "unsafe-best-match", "--system-certs"]
        if subprocess.call([uv, *arguments, *like_pip], cwd=ROOT) == 0:
            return
    call(python, "-m", *arguments, advice=advice)


def installed_version(package: str) -> str | None:
    """Return a package's version in .venv, with its build's tag if it has one, as in 2.13.0+cu126."""
    folders = ["Lib/site-packages", "lib/python*/site-packages"]
    records = [record for folder in folders for record in ENVIRONMENT.glob(f"{folder}/{package}-*.dist-info")]
    return records[0].stem.partition("-")[2] if records else None


def refuse_system_without_torch() -> None:
    """Exit before anything is installed, if pip would fail minutes later for lack of a wheel."""
    if not installed_version("torch") and (reason := torch_builds.why_no_wheel(torch_builds.this_system())):
        sys.exit(reason)


def choose_torch(present: str, system: torch_builds.System) -> str:
    """Return the build that the user asks for, or else the one for the cards, and name any card that it leaves out."""
    if asked := os.environ.get("TRAINREEL_TORCH"):
        if not re.fullmatch(r"cpu|xpu|cu\d+|rocm[\d.]+", asked):
            sys.exit(f"TRAINREEL_TORCH is {asked}, which is no build of PyTorch. Set it to cpu, cu126 or cu130.")
        return asked
    cards = torch_builds.find_cards()
    chosen = torch_builds.best_build(cards, system, present)
    for reason in dict.fromkeys(torch_builds.why_unused(card, system, chosen) for card in cards):
        if reason:
            print(reason, file=sys.stderr)
    return chosen


def provide_torch() -> None:
    """Install PyTorch from its own index, if the build that is there, or that pip would take, is the wrong one."""
    system = torch_builds.this_system()
    version, _, tag = (installed_version("torch") or "").partition("+")
    is_users_choice = tag not in ("", *(build.tag for build in torch_builds.BUILDS))  # such as cpu or rocm7.2
    if is_users_choice and not os.environ.get("TRAINREEL_TORCH"):
        return
    # A release that is not the pinned one is about to be replaced by the usual build.
    present = tag if tag and version == torch_builds.VERSION else system.usual_build
    chosen = choose_torch(present, system)
    if chosen == present:
        return
    print(f"Installing PyTorch's {chosen} build into .venv. A build for a GPU is several gigabytes.", file=sys.stderr)
    wanted = [f"torch=={torch_builds.VERSION}+{chosen}"]
    if installed_version("torchvision"):  # timm needs it, and it loads only beside its own build of torch
        wanted.append(f"torchvision=={torch_builds.TORCHVISION}+{chosen}")
    advice = f"To go on without that build, set TRAINREEL_TORCH to {present}."
    # An extra index, since PyTorch's lacks the pinned versions of the packages that torch needs.
    pip_install(PROGRAMS, *wanted, "--extra-index-url", f"{torch_builds.INDEX}/{chosen}", advice=advice)


def install(extras: str, *pip_options: str) -> None:
    """Install Trainreel into .venv, unless the same requirements are installed already."""
    provide_torch()
    wanted = hashlib.sha256(bytes(ROOT) + (ROOT / "pyproject.toml").read_bytes() + CONSTRAINTS.read_bytes()).hexdigest()
    stamp = ENVIRONMENT / f"installed{extras}"
    if stamp.exists() and stamp.read_text() == wanted:
        return
    print("Installing into .venv. The first time takes a few minutes.", file=sys.stderr)
    pip_install(PROGRAMS, "--editable", f".{extras}", *pip_options)
    stamp.write_text(wanted)


def provide_timm() -> None:
    """Install timm and torchvision for the tests, in a folder that only tests/support/real_timm.py imports from.

    PyPI's torchvision does not import beside every build of torch, and would then break other libraries' tests.
    """
    pins = re.findall(r"(?m)^(?:timm|torchvision)==.*", CONSTRAINTS.read_text())
    folder = ENVIRONMENT / "timm"
    if not all((folder / f"{pin.replace('==', '-')}.dist-info").is_dir() for pin in pins):
        shutil.rmtree(folder, ignore_errors=True)
        pip_install(PROGRAMS, "--no-deps", "--no-compile", "--target", folder, *pins)


def missing_packages(libraries: dict[str, str]) -> list[str]:
    missing = []
    for library, package in libraries.items():
        try:
            ctypes.CDLL(library)
        except OSError:
            missing.append(package)
    has_fonts = next(Path("/usr/share/fonts").rglob("*.[ot]t[fc]"), None)
    return missing if has_fonts else [*missing, "fonts-dejavu-core"]


def provide_qt(libraries: dict[str, str]) -> None:
    """Install the missing system libraries if that needs no password, and otherwise say how."""
    if sys.platform != "linux" or not (packages := missing_packages(libraries)):
        return
    installing = ["apt-get", "install", "--yes", "--no-install-recommends", *packages]
    is_root = os.geteuid() == 0
    may_sudo = (
        not is_root and shutil.which("sudo") and not subprocess.call(["sudo", "-n", "true"], stderr=subprocess.DEVNULL)
    )
    if not shutil.which("apt-get") or not (is_root or may_sudo):
        sys.exit(
            "Qt needs system libraries that are missing. Install them, and run this again. On Debian or Ubuntu:\n"
            f"  sudo apt-get update && sudo {' '.join(installing)}"
        )
    prefix = [*([] if is_root else ["sudo"]), "env", "DEBIAN_FRONTEND=noninteractive"]
    call(*prefix, "apt-get", "update")
    call(*prefix, *installing)


def has_display() -> bool:
    return sys.platform != "linux" or bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))


def run(arguments: list[str]) -> int:
    headless = ["train", "example:digits", "--out", "digits.reel"]
    arguments = arguments or (["open", "example:digits", *WATCHING] if has_display() else headless)
    if arguments[0] not in HEADLESS_COMMANDS:
        provide_qt(WIDGET_LIBRARIES | X11_LIBRARIES)
    install("")
    command = [str(PROGRAMS / "python"), "-m", "trainreel", *arguments]
    if os.name != "nt":
        os.execv(command[0], command)
    signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl+C is for Trainreel, which saves before it exits
    return subprocess.call(command)


def provide_tools() -> None:
    """Install what the checks and the tests need."""
    if not (LINKS / "trainreel" / "engine").is_dir():
        sys.exit(
            "Git has checked the links in packaging/typing out as plain files. On Windows, turn on Developer Mode, "
            "and clone again with: git clone -c core.symlinks=true"
        )
    install("[test]", "--no-compile")  # two thirds of the installed source is never imported


def start_tool(command: list[str], output: int | None = None) -> subprocess.Popen[bytes]:
    program, *options = command
    environment = os.environ | {"PYTHONUTF8": "1"}  # on Windows, files and pipes are otherwise in a code page
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # each process of the tests would compile torch anew
    if program == "lint-imports":
        environment["PYTHONPATH"] = str(LINKS)
    return subprocess.Popen([PROGRAMS / program, *options], cwd=ROOT, env=environment, stdout=output)


def failing(commands: Iterable[list[str]]) -> list[str]:
    """Run each of the pinned tools, also after one has failed, and return the commands that have."""
    return [" ".join(command) for command in commands if start_tool(command).wait()]


def verdict(failed: list[str]) -> int:
    print(f"Failed: {', '.join(failed)}" if failed else "All checks passed.")
    return 1 if failed else 0


def check(names: list[str]) -> int:
    """Run the named static checks, or all of them."""
    if not set(names) <= STATIC_CHECKS.keys():
        sys.exit(__doc__)
    provide_tools()
    return verdict(failing(STATIC_CHECKS[name] for name in names or STATIC_CHECKS))


def test(arguments: list[str]) -> int:
    provide_qt(WIDGET_LIBRARIES)
    provide_tools()
    provide_timm()
    # Collecting compiles what the tests import, on a core that the checks leave free. Else each worker would do that.
    with start_tool(["pytest", "--collect-only", *arguments], subprocess.DEVNULL):
        failed = failing(STATIC_CHECKS.values())
    # Three workers keep two cores busy, since many tests wait for a disk, a pace or another process.
    return verdict(failed + failing([["pytest", "-q", "-n", "3", "--dist", "worksteal", *arguments]]))


def bundle(arguments: list[str]) -> int:
    """Build the bundle in an environment of its own, since PyInstaller cannot follow an editable install."""
    provide_qt(WIDGET_LIBRARIES | X11_LIBRARIES)
    work = ROOT / "build"
    programs = work / "environment" / PROGRAMS.name
    shutil.rmtree(work / "lib", ignore_errors=True)  # setuptools would put its stale files into the wheel
    pip_install(programs, ".[bundle]")
    call(
        programs / "pyinstaller",
        "--noconfirm",
        "--log-level",
        "WARN",
        *arguments,
        ROOT / "packaging" / "trainreel.spec",
    )
    print(f"The bundle is in {ROOT / 'dist'}. To try it: python packaging/check_bundle.py")
    return 0


if __name__ == "__main__":
    if sys.version_info < (3, 11):  # noqa: UP036 - this script may be started by any Python
        sys.exit("Trainreel needs Python 3.11 or newer.")
    commands = {"run": run, "test": test, "check": check, "bundle": bundle}
    if len(sys.argv) < 2 or sys.argv[1] not in commands:
        sys.exit(__doc__)
    refuse_system_without_torch()
    sys.exit(commands[sys.argv[1]](sys.argv[2:]))

"""The one-folder bundle, for PyInstaller. `python packaging/bootstrap.py bundle` builds it from an installed wheel."""

import shutil
import sys
from importlib.metadata import version
from pathlib import Path

import torch
from PyInstaller.building.api import COLLECT, EXE, PYZ
from PyInstaller.building.build_main import Analysis
from PyInstaller.building.osx import BUNDLE
from PyInstaller.config import CONF
from PyInstaller.utils.hooks import collect_data_files, collect_dynamic_libs, collect_submodules, copy_metadata
from PySide6.QtCore import QSize
from PySide6.QtGui import QImageReader

from trainreel.resources import ICON

if torch.version.cuda:
    sys.exit("The bundle takes PyTorch for the CPU. Set PIP_EXTRA_INDEX_URL as .github/workflows/bundle.yml does.")

here, folder = Path(CONF["specpath"]), Path(CONF["distpath"], "trainreel")
picture, reader = Path(CONF["workpath"], "icon.png"), QImageReader(str(ICON))
reader.setScaledSize(QSize(512, 512))
reader.read().save(str(picture))

analysis = Analysis(
    [str(here.parent / "api" / "__main__.py")],
    binaries=collect_dynamic_libs("hdf5plugin"),
    datas=[
        *copy_metadata("trainreel", recursive=True),
        *collect_data_files("trainreel.manual"),
        *collect_data_files("trainreel.resources"),
        *collect_data_files("chardet"),
        *collect_data_files("sklearn.datasets", includes=["data/*", "descr/*"]),
    ],
    # A user's model file may import these, and the libraries load the others by name.
    hiddenimports=[
        "torch.nn.functional",
        *collect_submodules("trainreel.engine.tasks"),
        "sklearn.datasets.data",
        "sklearn.datasets.descr",
        *collect_submodules("chardet"),
        *collect_submodules("onnxscript", on_error="ignore"),
    ],
    excludes=["tkinter"],
    module_collection_mode={"onnxscript": "py"},  # it reads its own source
)
modules = PYZ(analysis.pure)
icon = None if sys.platform == "linux" else str(picture)
# Windows and macOS need a second program that opens no terminal. The first listed is the one that a macOS app starts.
names = ["trainreel"] if sys.platform == "linux" else ["trainreel-window", "trainreel"]
programs = [
    EXE(modules, analysis.scripts, exclude_binaries=True, name=name, console=name == "trainreel", icon=icon)
    for name in names
]
collected = COLLECT(*programs, analysis.binaries, analysis.datas, name="trainreel")

extras = [here.parent / "LICENSE", here / "NOTICE.txt"]
if sys.platform == "linux":
    shutil.copytree(here / "desktop", folder / "desktop", ignore=shutil.ignore_patterns("register.*"))
    shutil.copy(ICON, folder / "desktop")
    extras.append(here / "desktop" / "register.sh")
elif sys.platform == "win32":
    extras.append(here / "desktop" / "register.cmd")
else:
    reel = {
        "CFBundleTypeName": "Trainreel experiment",
        "CFBundleTypeExtensions": ["reel"],
        "CFBundleTypeRole": "Editor",
    }
    plist = {"CFBundleDocumentTypes": [reel], "LSBackgroundOnly": False, "NSHighResolutionCapable": True}
    BUNDLE(collected, name="Trainreel.app", icon=icon, version=version("trainreel"), info_plist=plist)
for extra in extras:
    shutil.copy(extra, folder)

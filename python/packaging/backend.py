"""The hooks by which pip builds ringmesh from source (PEP 517)."""

from __future__ import annotations

import io
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from archive import REPOSITORY, metadata, version


def build_wheel(wheel_directory: str, config_settings: object = None, metadata_directory: object = None) -> str:
    """A wheel for this machine, which needs only cargo and cc."""
    if shutil.which("cargo") is None:
        sys.exit("building ringmesh from source needs Rust, and there is no cargo on PATH; install it, or a wheel of ringmesh")
    with tempfile.TemporaryDirectory() as folder:
        command = ["cargo", "xtask", "wheel", "--native", "--out", folder]
        subprocess.run(command, cwd=REPOSITORY, env={**os.environ, "PYTHON": sys.executable}, check=True)
        (wheel,) = Path(folder).iterdir()
        shutil.copy(wheel, wheel_directory)
    return wheel.name


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    """The files that git tracks."""
    stem, text = f"ringmesh-{version()}", metadata().encode()
    tracked = subprocess.run(["git", "ls-files", "-z"], cwd=REPOSITORY, check=True, stdout=subprocess.PIPE, text=True).stdout
    with tarfile.open(Path(sdist_directory, f"{stem}.tar.gz"), "w:gz") as sdist:
        for name in filter(None, tracked.split("\0")):
            sdist.add(REPOSITORY / name, f"{stem}/{name}")
        entry = tarfile.TarInfo(f"{stem}/PKG-INFO")
        entry.size = len(text)
        sdist.addfile(entry, io.BytesIO(text))
    return f"{stem}.tar.gz"

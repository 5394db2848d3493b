"""Packs an install prefix and the Python package into a wheel: `archive.py PREFIX PLATFORM OUT`.

`cargo xtask wheel` runs it. The prefix becomes the wheel's data, which pip puts at the top of the environment.
"""

from __future__ import annotations

import base64
import hashlib
import re
import stat
import sys
import zipfile
from pathlib import Path
from typing import Iterator, NamedTuple

REPOSITORY = Path(__file__).resolve().parents[2]

# PyTorch looks in the first group for a backend that it is asked for. Older versions load the second when imported.
ENTRY_POINTS = """\
[torch.distributed.backends]
ringmesh = ringmesh.pytorch:register

[torch.backends]
ringmesh = ringmesh.pytorch:register
"""

# mpi4py loads the first libmpi that it can, and its wheel lacks the standard ABI. So the name that `-lmpi` finds is a
# linker script, which cannot be loaded, and mpi4py goes on to libmpi.so.12.
LINKER_SCRIPTS = {"libmpi.so": b"INPUT(libmpi_abi.so.1)\n"}


class Member(NamedTuple):
    name: str
    content: bytes
    is_executable: bool = False


def _workspace(key: str) -> str:
    manifest = (REPOSITORY / "Cargo.toml").read_text(encoding="utf-8")
    return str(re.findall(rf'^{key} = "(.*)"$', manifest, re.MULTILINE)[0])


def version() -> str:
    return _workspace("version")


def metadata() -> str:
    fields = {
        "Metadata-Version": "2.1",
        "Name": "ringmesh",
        "Version": version(),
        "Summary": "A message-passing runtime: an MPI library with its launcher, and a PyTorch backend for CPUs",
        "License": _workspace("license"),
        "Requires-Python": ">=3.7",
        "Description-Content-Type": "text/markdown",
    }
    readme = (REPOSITORY / "README.md").read_text(encoding="utf-8")
    return "".join(f"{name}: {value}\n" for name, value in fields.items()) + "\n" + readme


def _files(folder: Path, below: str) -> Iterator[Member]:
    """A wheel cannot hold links, so each becomes a copy."""
    for file in sorted(folder.rglob("*")):
        if file.is_file() and "__pycache__" not in file.parts:
            name = f"{below}/{file.relative_to(folder)}"
            if file.name in LINKER_SCRIPTS:
                yield Member(name, LINKER_SCRIPTS[file.name])
            else:
                yield Member(name, file.read_bytes(), bool(file.stat().st_mode & stat.S_IXUSR))


def _check_glibc(member: Member, platform: str) -> None:
    promised = re.match(r"manylinux_2_(\d+)", platform)
    if promised and member.content.startswith(b"\x7fELF"):
        needed = max(map(int, re.findall(rb"\0GLIBC_2\.(\d+)", member.content)), default=0)
        if needed > int(promised[1]):
            sys.exit(f"{member.name} needs glibc 2.{needed}, which is too new for {platform}")


def _record(member: Member) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(member.content).digest()).rstrip(b"=").decode()
    return f"{member.name},sha256={digest},{len(member.content)}\n"


def pack(prefix: Path, platform: str, out: Path) -> Path:
    stem, tag = f"ringmesh-{version()}", f"py3-none-{platform}"
    information = {
        "METADATA": metadata(),
        "WHEEL": f"Wheel-Version: 1.0\nGenerator: ringmesh\nRoot-Is-Purelib: false\nTag: {tag}\n",
        "entry_points.txt": ENTRY_POINTS,
        **{file.name: file.read_text(encoding="utf-8") for file in sorted(REPOSITORY.glob("LICENSE-*"))},
    }
    members = [
        *_files(REPOSITORY / "python/ringmesh", "ringmesh"),
        Member("ringmesh.pth", (REPOSITORY / "python/ringmesh.pth").read_bytes()),
        *_files(prefix, f"{stem}.data/data"),
        *(Member(f"{stem}.dist-info/{name}", text.encode()) for name, text in information.items()),
    ]
    for member in members:
        _check_glibc(member, platform)
    record = f"{stem}.dist-info/RECORD"
    members.append(Member(record, ("".join(map(_record, members)) + f"{record},,\n").encode()))

    out.mkdir(parents=True, exist_ok=True)
    wheel = out / f"{stem}-{tag}.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        for member in members:
            # With no date, equal contents give an equal file.
            entry = zipfile.ZipInfo(member.name)
            entry.external_attr = (stat.S_IFREG | (0o755 if member.is_executable else 0o644)) << 16
            archive.writestr(entry, member.content, zipfile.ZIP_DEFLATED)
    return wheel


if __name__ == "__main__":
    print(pack(Path(sys.argv[1]), sys.argv[2], Path(sys.argv[3])))

"""Servers and corpora that a test needs: missing ones skip the test, but fail it in CI."""

import os
import shutil
import socket
import tarfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SHARED = Path(os.environ.get("ROUTER_SHARED", ROOT.parent / "shared"))


def missing(how_to_get_it):
    if os.environ.get("CI"):
        pytest.fail(how_to_get_it)
    pytest.skip(how_to_get_it)


def program(name, package):
    found = shutil.which(name, path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
    return found or missing(f"{name} is missing: apt-get install {package}")


def shared(relative):
    path = SHARED / relative
    if not path.exists():
        missing(f"{relative} is missing: put it under ../shared, or set ROUTER_SHARED")
    return path


def unpacked(relative, folder):
    with tarfile.open(shared(relative)) as archive:
        archive.extractall(folder, filter="data")
    return Path(folder)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]

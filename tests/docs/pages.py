"""Follows a page of the manual as a reader would.

A code block whose first line is a comment that names a file is saved as that file, an `sh` block
is run, and any other block is only there to be read.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

from tests.support.needs import ROOT

_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
_FILE_NAME = re.compile(r"# ([\w./-]+\.\w+)\n")


class Page:
    def __init__(self, name, folder, replacing=None, environment=None):
        """`replacing` puts the test's own servers in place of the page's."""
        self.folder = Path(folder)
        self.text = (ROOT / "docs" / name).read_text()
        for written, real in (replacing or {}).items():
            assert written in self.text, f"{name} does not mention {written}"
            self.text = self.text.replace(written, real)
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        self.environment = {**os.environ, "PATH": path, **(environment or {})}

    def follow(self, heading=None):
        """One `##` section, or the whole page. Returns what its commands printed."""
        text = self.text
        if heading:
            assert f"\n## {heading}\n" in text, f"no section is called {heading}"
            text = text.split(f"\n## {heading}\n")[1].split("\n## ")[0]
        printed = ""
        for language, block in _BLOCK.findall(text):
            if language == "sh":
                printed += self.run(block)
            elif named := _FILE_NAME.match(block):
                path = self.folder / named[1]
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(block if language in ("yaml", "python") else block[named.end() :])
        return printed

    def run(self, script):
        done = subprocess.run(
            ["bash", "-euo", "pipefail", "-c", script],
            cwd=self.folder,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=600,
        )
        assert done.returncode == 0, f"{script}\n{done.stdout}\n{done.stderr}"
        return done.stdout

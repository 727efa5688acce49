"""Debian's Postfix on loopback, with a configuration and a queue of its own."""

import os
import shutil
import signal
import smtplib
import socket
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

from tests.support.commands import wait_until
from tests.support.needs import free_port, missing, program

# It serves example.com, where ann has a mailbox. It asks no DNS, and can relay to nowhere.
_MAIN = """
compatibility_level = 3.6
queue_directory = {root}/queue
data_directory = {root}/data
maillog_file_prefixes = {root}
maillog_file = {root}/log
myhostname = mail.example.com
mydestination = example.com
inet_interfaces = 127.0.0.1
inet_protocols = ipv4
smtpd_peername_lookup = no
default_transport = error
relay_transport = error
alias_maps = inline:{{ ann={root}/mail/ann }}
alias_database =
biff = no
"""
_MASTER = """
127.0.0.1:{port} inet n - n - - smtpd
cleanup unix n - n - 0 cleanup
qmgr unix n - n 300 1 qmgr
rewrite unix - - n - - trivial-rewrite
bounce unix - - n - 0 bounce
defer unix - - n - 0 bounce
trace unix - - n - 0 bounce
proxymap unix - - n - - proxymap
error unix - - n - - error
retry unix - - n - - error
local unix - n n - - local
lmtp unix - - n - - lmtp
anvil unix - - n - 1 anvil
scache unix - - n - 1 scache
postlog unix-dgram n - n - 1 postlogd
"""


class Postfix:
    def __init__(self, more_settings):
        self._postfix, self._postconf = (program(n, "postfix") for n in ("postfix", "postconf"))
        if os.geteuid():
            missing("Postfix can only be started by root")
        self._more_settings, self.port = more_settings, free_port()

    def __enter__(self):
        # Postfix's own user cannot enter pytest's folders.
        self._root = root = Path(tempfile.mkdtemp(prefix="postfix-"))
        root.chmod(0o755)
        for name in "etc", "queue", "mail":
            (root / name).mkdir()
        shutil.chown(root / "mail", "nobody")
        config = root / "etc"
        (config / "main.cf").write_text(_MAIN.format(root=root) + self._more_settings)
        (config / "master.cf").write_text(_MASTER.format(port=self.port))
        for file in config.iterdir():
            os.utime(file, (0, 0))  # Postfix waits before it reads a file that has just changed
        subprocess.run([self._postfix, "-c", config, "check"], check=True)  # makes the queues
        folder = subprocess.check_output([self._postconf, "-c", config, "-h", "daemon_directory"])
        master = Path(folder.decode().strip(), "master")
        self._process = subprocess.Popen([master, "-c", config, "-d"], start_new_session=True)
        try:
            wait_until(self._listens)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        shutil.rmtree(self._root)

    def send(self, recipient, message):
        with smtplib.SMTP("127.0.0.1", self.port, "client.example.com", timeout=60) as client:
            client.sendmail("bob@example.org", recipient, message)

    def read(self, name):
        """The file `log` or `mail/ann`, so far."""
        path = self._root / name
        return path.read_text() if path.exists() else ""

    def _listens(self):
        assert self._process.poll() is None, self.read("log")
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

"""Debian's Dovecot on loopback, from a configuration of its own, and a user's mail program."""

import grp
import imaplib
import itertools
import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
from base64 import b64encode
from contextlib import suppress
from pathlib import Path

from imapclient import IMAPClient

from tests.support.commands import wait_until
from tests.support.needs import free_port, program

PASSWORD = 'pä$$ "w0rd"'
TOKEN = "ya29.t0ken"

_CONFIG = """
base_dir = {root}/run
state_dir = {root}/run
log_path = {root}/log
listen = 127.0.0.1
protocols = imap
default_internal_user = {user}
default_internal_group = {group}
default_login_user = {user}
first_valid_uid = 1
ssl = {ssl}
ssl_cert = <{root}/certificate.pem
ssl_key = <{root}/key.pem
auth_mechanisms = plain xoauth2
auth_failure_delay = 0
mail_location = maildir:{root}/mail/%u
mail_fsync = never
mail_max_userip_connections = 100
mail_plugins = acl quota
plugin {{
  acl = vfile
  quota = count
  quota_vsizes = yes
}}
passdb {{
  driver = static
  args = nodelay=y password={{PLAIN.b64}}{password}
  mechanisms = plain
}}
passdb {{
  driver = static
  args = nodelay=y password={token}
  mechanisms = xoauth2
}}
userdb {{
  driver = static
  args = uid={user} gid={group} home={root}/mail/%u
}}
namespace inbox {{
  inbox = yes
  mailbox Odpadki {{
    special_use = \\Trash
  }}
}}
service anvil {{
  chroot =
  unix_listener anvil-auth-penalty {{
    mode = 0
  }}
}}
service imap-login {{
  chroot =
  service_count = 0
  inet_listener imap {{
    port = {port}
  }}
  inet_listener imaps {{
    port = {tls_port}
  }}
}}
"""


class Dovecot:
    """Any name logs in, with `PASSWORD` or `TOKEN`. Folders are Maildir++, separated by dots."""

    def __init__(self, extra="", *, tls=True):
        self._program = program("dovecot", "dovecot-imapd")
        # Dovecot will not serve mail as root, so root runs all of it as nobody.
        self._owner = pwd.getpwnam("nobody") if os.getuid() == 0 else pwd.getpwuid(os.getuid())
        # Not under tmp_path, which only its owner may enter and is too long for a socket's name.
        self.root = Path(tempfile.mkdtemp(prefix="dovecot-"))
        self.ca_file = self.root / "certificate.pem"
        self.port, self.tls_port = free_port(), free_port() if tls else 0
        self._names = (f"user{number}@example.org" for number in itertools.count())
        self._write_certificate()
        self._write_config(extra)
        self.hand_over(self.root)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()
        shutil.rmtree(self.root, ignore_errors=True)

    def start(self):
        owner = {"user": self._owner.pw_uid, "group": self._owner.pw_gid, "extra_groups": []}
        (self.root / "run/master.pid").unlink(missing_ok=True)
        self._process = subprocess.Popen(
            [self._program, "-F", "-c", self.root / "dovecot.conf"],
            start_new_session=True,
            **(owner if os.getuid() == 0 else {}),
        )
        wait_until(self._answers)

    def kill(self):
        """The master and every session at once, with no goodbye."""
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()

    def new_user(self):
        return User(self, next(self._names))

    def hand_over(self, folder):
        for path in folder, *folder.rglob("*"):
            os.chown(path, self._owner.pw_uid, self._owner.pw_gid)

    def _answers(self):
        assert self._process.poll() is None, "Dovecot did not start"
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port), 10) as probe:
            return probe.recv(4) == b"* OK"

    def _write_certificate(self):
        options = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=dovecot"
        names = "-addext", "subjectAltName=IP:127.0.0.1"
        files = "-keyout", self.root / "key.pem", "-out", self.ca_file
        line = [program("openssl", "openssl"), *options.split(), *names, *files]
        subprocess.run(line, check=True, capture_output=True)

    def _write_config(self, extra):
        config = _CONFIG.format(
            root=self.root,
            user=self._owner.pw_name,
            group=grp.getgrgid(self._owner.pw_gid).gr_name,
            ssl="yes" if self.tls_port else "no",
            password=b64encode(PASSWORD.encode()).decode(),
            token=TOKEN,
            port=self.port,
            tls_port=self.tls_port,
        )
        (self.root / "dovecot.conf").write_text(f"{config}{extra}\n")


class User:
    """What a person does with a mail program. Folders have the server's own names."""

    def __init__(self, server, name):
        self.server, self.name = server, name
        self.maildir = server.root / "mail" / name
        self._client = None

    @property
    def address(self):
        if self.server.tls_port:
            return f"imaps://{self.name}@127.0.0.1:{self.server.tls_port}"
        return f"imap://{self.name}@127.0.0.1:{self.server.port}"

    def account(self, **keys):
        """For the configuration."""
        secret = {} if {"token_command", "password_file"} & set(keys) else {"password": PASSWORD}
        return {"address": self.address, "ca_file": self.server.ca_file, **secret, **keys}

    @property
    def client(self):
        with suppress(OSError, imaplib.IMAP4.abort):
            if self._client and self._client.noop():
                return self._client
        self.leave()
        self._client = IMAPClient("127.0.0.1", self.server.port, ssl=False, timeout=60)
        self._client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._client.plain_login(self.name, PASSWORD)
        return self._client

    def leave(self):
        with suppress(OSError, AttributeError):
            self._client.shutdown()

    def add(self, folder, *mails, **options):
        client = self.client
        if not client.folder_exists(folder):
            client.create_folder(folder)
        for mail in mails:
            client.append(folder, mail, **options)

    def fetch(self, folder, item="BODY.PEEK[]"):
        """By UID."""
        client = self.client
        client.select_folder(folder, readonly=True)
        replies = client.fetch(client.search("ALL"), [item])
        return {uid: reply[item.replace(".PEEK", "").encode()] for uid, reply in replies.items()}

    def folders(self):
        listed = self.client.list_folders()
        return [name for flags, _, name in listed if b"\\Noselect" not in flags]

    def mail(self):
        """By folder, for the folders that have any."""
        found = {folder: list(self.fetch(folder).values()) for folder in self.folders()}
        return {folder: mails for folder, mails in found.items() if mails}

    def contents(self):
        """By folder, each mail with its flags."""
        found = {}
        for folder in self.folders():
            flags = self.fetch(folder, "FLAGS")
            for uid, mail in self.fetch(folder).items():
                assert mail not in found.setdefault(folder, {}), f"{folder} has a mail twice"
                names = {it.decode() if isinstance(it, bytes) else str(it) for it in flags[uid]}
                found[folder][mail] = names - {"\\Recent"}
        return found

    def move(self, mail, source, target, *, keep=False):
        self.add(target)
        uid = next(uid for uid, each in self.fetch(source).items() if each == mail)
        client = self.client
        client.select_folder(source)
        (client.copy if keep else client.move)([uid], target)

    def renumber_inbox(self):
        """As a server does when it has lost its index: a new UIDVALIDITY, and UIDs from 1."""
        before = self.client.folder_status("INBOX")[b"UIDVALIDITY"]
        self.server.kill()
        for index in self.maildir.glob("dovecot[.-]*[ix]*"):
            index.unlink()
        (self.maildir / "dovecot-uidlist").write_text(f"3 V{before + 1000} N1\n")
        self.server.hand_over(self.maildir)
        self.server.start()
        assert self.client.folder_status("INBOX")[b"UIDVALIDITY"] != before

    def restrict(self, folder, rights):
        """To RFC 4314's letters."""
        self.add(folder)
        (self.maildir / f".{folder}" / "dovecot-acl").write_text(f"owner {rights}\n")

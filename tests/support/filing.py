"""Labelled mail and files, laid out for a test."""

from router.training.datasets.example import Options
from router.training.datasets.load import load


def mail(subject, *headers, body="Some words."):
    lines = ["From: desk@example.com", f"Subject: {subject}", *headers, "", body]
    return "\n".join(lines) + "\n"


def mbox(*mails):
    return "".join(f"From desk@example.com Mon Jan  1 10:00:00 2024\n{each}\n" for each in mails)


def write_tree(root, files):
    """A name that ends in a slash is an empty folder."""
    for name, content in files.items():
        path = root / name
        (path if name.endswith("/") else path.parent).mkdir(parents=True, exist_ok=True)
        if not name.endswith("/"):
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return root


def filed(*paths, none=(), **options):
    """Each example's title, or failing that its body, with its topics."""
    examples = load(paths, Options(**options), none=none).examples
    return [(e.message.title or e.message.body.strip(), *e.topics) for e in examples]

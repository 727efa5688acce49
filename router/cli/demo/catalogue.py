"""The samples that ship with the package. A model wrote and labelled them all."""

from pathlib import Path

from router.message import Message
from router.pipeline.read.containers.cutting import raw_messages
from router.pipeline.read.reader import Reader
from router.pipeline.read.split import split

SAMPLES = Path(__file__).parent / "samples"
TRAINING = SAMPLES / "training.jsonl"
INBOX = SAMPLES / "inbox"


def captions() -> dict[str, str]:
    """What to call each message of the inbox, by its id. A decision holds no text."""
    reader, found = Reader(), {}
    for path in sorted(INBOX.iterdir()):
        items = [item for raw in raw_messages(path) for item in split(raw)]
        for read in reader.read_many(items):
            text = (read.title or read.body) if isinstance(read, Message) else path.name
            found[read.id] = " ".join(text.split())
    return found

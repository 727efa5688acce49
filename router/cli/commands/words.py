"""`router words`."""

from router.cli.options import ConfigFile, Input


def command(source: Input, config: ConfigFile = None) -> None:
    """Print the words that are read from a message, in order, one a line."""
    import sys

    from router.connectors.configuration import load
    from router.errors import RouterError
    from router.message import Refusal
    from router.pipeline.classify.words import words
    from router.pipeline.read.reader import Reader
    from router.schemas.framed_input import messages_at

    settings = load(config)
    faults = []
    for message in map(Reader(settings.read).read, messages_at([source], settings)):
        if isinstance(message, Refusal):
            faults.append(f"{source}: {message.code}: {message.detail}")
        else:
            sys.stdout.buffer.write("".join(f"{word}\n" for word in words(message)).encode())
    if faults:
        raise RouterError("\n".join(faults))

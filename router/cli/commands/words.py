"""`router words`."""

from router.cli.model_options import ConfigFile, Input


def command(source: Input, config: ConfigFile = None) -> None:
    """Print the words that are read from a message, in order, one a line."""
    import sys

    from router.connectors.configuration import load
    from router.errors import RouterError
    from router.message import Refusal
    from router.pipeline.classify.words import words
    from router.pipeline.read.containers.inputs import raw_messages
    from router.pipeline.read.reader import Reader
    from router.pipeline.read.split import split

    reader = Reader(load(config).read)
    faults = []
    for message in (reader.read(item) for raw in raw_messages(source) for item in split(raw)):
        if isinstance(message, Refusal):
            faults.append(f"{source}: {message.code}: {message.detail}")
        else:
            sys.stdout.buffer.write("".join(f"{word}\n" for word in words(message)).encode())
    if faults:
        raise RouterError("\n".join(faults))

"""router ingest"""

from router.cli.commands.run import Config, Once


def command(config: Config, once: Once = False) -> None:
    """Forward messages, unread, to a directory or to one Kafka topic. It needs no model."""
    from router.daemon.signals import stop_quietly

    stop_quietly()
    from router.daemon.service import forward

    forward(config, once=once)

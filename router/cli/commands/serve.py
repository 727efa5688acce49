"""`router serve`."""

from router.cli.commands.run import Config

_NICENESS = 5


def command(config: Config) -> None:
    """Serve a web page to review, correct and approve, and the HTTP API."""
    import os

    from router.connectors.configuration import ConfigFile
    from router.daemon.logs import configure_logs
    from router.daemon.signals import stop_quietly

    stop_quietly()
    file = ConfigFile(config)
    file.refuse()
    configure_logs(file.variables.conceal)
    os.nice(_NICENESS)  # a daemon on the same machine comes first

    from router.web.server import serve

    serve(file, lambda link: print(f"Open {link}", flush=True))

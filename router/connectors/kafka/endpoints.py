"""Goes as soon as nothing imports it."""


def quieten_aiokafka() -> None:
    """`connect` sees to this."""

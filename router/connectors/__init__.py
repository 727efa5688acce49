"""Sources and sinks. Each kind is one folder, and one name in the registry."""

"""Sources and sinks. Each kind is one folder, and one line in the registry."""

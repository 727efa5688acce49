"""The command line. Each module is one command, and loads heavy libraries only when it runs."""

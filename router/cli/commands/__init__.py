"""One module a command. Each loads heavy libraries only when it runs."""

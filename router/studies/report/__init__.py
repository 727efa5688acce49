"""One self-contained page, made from `results.json` alone."""

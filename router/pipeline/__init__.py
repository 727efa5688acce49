"""Read, classify and route. These stages are synchronous and do no I/O."""

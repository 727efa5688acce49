"""`router demo`: the whole product on model-written samples."""

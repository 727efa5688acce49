"""Avro, Protobuf and JSON Schema records, turned into JSON with schemas from a registry."""

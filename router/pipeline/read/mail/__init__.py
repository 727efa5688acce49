"""Raw mail: headers, MIME parts and their encodings."""

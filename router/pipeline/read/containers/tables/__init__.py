"""CSV, TSV and workbooks. Each row becomes a JSON record, for routing and for training alike."""

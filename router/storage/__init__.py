"""What outlives a process: the state file, the corrections file and atomic writes."""

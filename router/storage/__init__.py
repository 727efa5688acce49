"""What outlives a process: the state file, the spool and atomic writes."""

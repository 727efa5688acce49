"""Mailboxes on an IMAP server: as a source, as a sink and as training data."""

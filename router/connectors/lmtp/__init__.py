"""A listener that mail servers deliver to, by LMTP or SMTP."""

# Takes mail from a mail server, by LMTP or SMTP. docs/lmtp.md has the lines for Postfix.
#
#   router run --config config/lmtp.yaml
#
# `lmtp` may also be just a port, or host:port.

model: news.model

input:
  lmtp:
    host: 127.0.0.1       # there is no TLS or login, so keep it off open networks
    port: 2424
    protocol: auto        # as each client greets; or lmtp, or smtp
    recipients: []        # addresses or domains to accept; with none, all are
    max_bytes: 67108864   # keep it above the mail server's own limit, or larger mail bounces
    max_connections: 100
    timeout_seconds: 30   # how long the output may take before the sender is told to retry

output:
  directory: routed       # or topic: "routed.{topic}", with a `kafka` section

# Forwards a directory's messages, unread, to the topic that a group of routers shares.
#
#   router check --config config/ingest.yaml --ingest
#   router ingest --config config/ingest.yaml

kafka:
  bootstrap_servers: 127.0.0.1:9092
  group_id: ingest  # labels its metrics

input:
  directory: inbox

output:
  topic: inbox      # or directory: PATH

metrics:
  port: 9465        # leaves 9464 to a router on the same machine

# From Kafka to Kafka. The first four keys are enough, and the values shown are the defaults.
#
#   router check --config config/router.yaml --connect
#   router run --config config/router.yaml

model: news.model  # from this file's folder

kafka:
  bootstrap_servers: ${KAFKA_SERVERS:-127.0.0.1:9092}
  group_id: router         # daemons that share it share the work
  delivery: at_least_once  # or exactly_once

input:
  topics: [inbox]  # or pattern: '^mail\.'
  start: earliest  # the first time only; or latest, or a time such as 2026-03-01T08:00:00Z

output:
  topic: "routed.{topic}"  # {band} and {group} may be used too
  routes:                  # other names for some topics; several may share one
    # billing: team-finance
    # outage: "on-call.{band}"
  max_topics: null         # 1 sends a message to its best topic only
  value: original          # or decision, for the decision's JSON
  unrouted: "{group}.unrouted"
  dead_letter: "{group}.dead-letter"

priority:
  high: 0.8     # the band is high from here up,
  low: 0.2      # and low below here
  window_ms: 0  # gather for so long, then publish the highest priority first

metrics:           # /metrics, /healthz and /readyz
  host: 127.0.0.1  # 0.0.0.0 in a container
  port: 9464

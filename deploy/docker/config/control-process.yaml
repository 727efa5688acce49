# Keep the outputs, routes and rules the same as in router.yaml. A model is tested against them
# here, before it goes live.
model: /var/lib/router/news.model
state: /var/lib/router/control.state
kafka: {bootstrap_servers: "kafka:19092", group_id: router}
input:
  topics: [inbox]
output:
  topic: "routed.{topic}"
learn:
  corrections: /var/lib/router/corrections.jsonl
  feedback_topic: router.feedback
  automatic: true
serve:
  host: 0.0.0.0
  token: ${ROUTER_TOKEN}
  allowed_hosts: [control]
  metrics_port: 9464
metrics: {host: 0.0.0.0}

# Keep the outputs, routes and rules the same as in control-process.yaml.
model: {url: "http://router-control:8470/api/model", token: "${ROUTER_TOKEN}"}
state: /var/lib/router/router.state
kafka:
  bootstrap_servers: kafka:9092
  group_id: router
  instance_id: ${POD_NAME}  # a pod that is back within the session keeps its partitions
  session_timeout_ms: 45000
  # With `--from-file=password` added to the secret `router`:
  # tls: true
  # sasl: {mechanism: SCRAM-SHA-512, username: router, password_file: /run/secrets/router/password}
input:
  topics: [inbox]
output:
  topic: "routed.{topic}"
  spool: /var/lib/router/spool
metrics: {host: 0.0.0.0, port: 9464}

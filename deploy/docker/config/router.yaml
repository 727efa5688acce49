# Keep the outputs, routes and rules the same as in control-process.yaml.
model: {url: "http://control:8470/api/model", token: "${ROUTER_TOKEN}"}
state: /var/lib/router/router.state
kafka: {bootstrap_servers: "kafka:19092", group_id: router}
input:
  topics: [inbox]
output:
  topic: "routed.{topic}"
  spool: /var/lib/router/spool
metrics: {host: 0.0.0.0, port: 9464}

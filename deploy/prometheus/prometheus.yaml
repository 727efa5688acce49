global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yaml

scrape_configs:
  - job_name: router  # the RouterDown alert goes by this name
    static_configs:
      # One address for each `router run` or `router ingest`, however many workers it has,
      # and one for the `serve.metrics_port` of a control process.
      - targets: ["router:9464", "control:9464"]

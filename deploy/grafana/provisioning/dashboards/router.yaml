apiVersion: 1
providers:
  - name: skim-router
    type: file
    options:
      path: /etc/grafana/dashboards

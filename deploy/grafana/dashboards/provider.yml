apiVersion: 1
providers:
  - name: heartward
    type: file
    options: {path: /etc/grafana/provisioning/dashboards}

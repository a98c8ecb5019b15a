apiVersion: 1

providers:
  - name: flowsieve
    type: file
    options:
      path: /etc/grafana/dashboards

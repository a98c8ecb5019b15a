global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files:
  - rules.yml

scrape_configs:
  - job_name: flowsieve
    # Compose writes FLOWSIEVE_TOKEN to this file. A service with no token ignores the header.
    authorization:
      credentials_file: /run/flowsieve-token
    static_configs:
      - targets: ["flowsieve:8000"]

  # Found by name, so that every replica is scraped, and none is missed when Kafka is not in use.
  - job_name: flowsieve-stream
    dns_sd_configs:
      - names: [stream]
        type: A
        port: 8000

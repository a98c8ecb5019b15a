# Suricata's eve.json to flowsieve. For Zeek's JSON logs or goflow2, change the path.
service:
  storage.path: /var/lib/fluent-bit/buffers

parsers:
  - name: record
    format: json

pipeline:
  inputs:
    - name: tail
      path: /var/log/suricata/eve.json
      parser: record
      # Without this, lines written while Fluent Bit is stopped are skipped. The folder must exist.
      db: /var/lib/fluent-bit/flowsieve.db
      # Keeps what was read and not yet sent over a restart.
      storage.type: filesystem
      buffer_max_size: 1M
      skip_long_lines: on

  outputs:
    - name: http
      match: "*"
      host: 127.0.0.1
      port: 8000
      # Fluent Bit resends a batch whose reply is over 4 KB. The summary is always shorter.
      uri: /classify?reply=summary
      format: json_lines
      compress: gzip
      retry_limit: no_limits
      log_response_payload: false
      # For a service on another host:
      # header: Authorization Bearer YOUR_TOKEN

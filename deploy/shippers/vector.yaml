# Zeek's JSON conn.log to flowsieve. For Suricata or goflow2, change the path.
sources:
  log:
    type: file
    include: [/var/log/zeek/current/conn.log]

transforms:
  flows:
    type: remap
    inputs: [log]
    drop_on_error: true
    source: . = object!(parse_json!(.message))

sinks:
  flowsieve:
    type: http
    inputs: [flows]
    uri: http://127.0.0.1:8000/classify?reply=summary
    encoding:
      codec: json
    compression: gzip
    batch:
      max_events: 5000
    healthcheck:
      uri: http://127.0.0.1:8000/readyz
    # For a service on another host:
    # auth: {strategy: bearer, token: YOUR_TOKEN}

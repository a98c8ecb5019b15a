# docs/monitoring.md explains each rule. Test them with: promtool test rules rules.test.yml
groups:
  - name: flowsieve-detections
    rules:
      - alert: FlowsieveSevereIncident
        expr: sum by (family) (flowsieve_open_incidents{severity=~"high|critical"}) > 0
        labels:
          severity: critical
        annotations:
          summary: "Open {{ $labels.family }} incidents: {{ $value }}. See the console."

      # A public address is always being probed, so incidents of low severity raise nothing.
      - alert: FlowsieveIncident
        expr: sum by (family) (flowsieve_open_incidents{severity="medium"}) > 0
        labels:
          severity: warning
        annotations:
          summary: "Open {{ $labels.family }} incidents: {{ $value }}. See the console."

      - alert: FlowsieveDrift
        expr: max by (model) (flowsieve_drift_distance) > 0.25
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: "Traffic is unlike what {{ $labels.model }} was trained on. Check the feed's units, then run flowsieve adapt."

  - name: flowsieve-health
    rules:
      # A target that was never up is no fault while another one serves, as with Kafka alone.
      - alert: FlowsieveDown
        expr: |
          up{job=~"flowsieve.*"} == 0
          unless (max_over_time(up[1d]) == 0 and on () up{job=~"flowsieve.*"} == 1)
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} does not answer."

      - alert: FlowsieveFeedSilent
        expr: time() - max by (job) (flowsieve_last_flow_timestamp_seconds) > 600
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "No flows are reaching {{ $labels.job }}. Check the exporter and the shipper."

      - alert: FlowsieveUnscoredFlows
        expr: |
          sum by (model) (rate(flowsieve_flows_total{verdict="unscored"}[5m]))
          / sum by (model) (rate(flowsieve_flows_total{verdict!="skipped"}[5m])) > 0.01
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.model }} cannot score {{ $value | humanizePercentage }} of its records."

      - alert: FlowsieveRefusingRequests
        expr: |
          sum by (instance) (rate(flowsieve_requests_total{status!="200"}[5m]))
          / sum by (instance) (rate(flowsieve_requests_total[5m])) > 0.05
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} refuses {{ $value | humanizePercentage }} of requests."

      - alert: FlowsieveSlow
        expr: |
          histogram_quantile(0.99,
            sum by (instance, le) (rate(flowsieve_request_duration_seconds_bucket[5m]))) > 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "Over 1% of requests to {{ $labels.instance }} take more than a second."

      - alert: FlowsieveGpuLost
        expr: |
          max by (instance, model) (flowsieve_model_info{provider="CPUExecutionProvider"}) == 1
          and max by (instance, model)
            (max_over_time(flowsieve_model_info{provider="CUDAExecutionProvider"}[1d])) == 1
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.model }} ran on the GPU of {{ $labels.instance }}, and now runs on the CPU."

      - alert: FlowsieveNotReady
        expr: max by (instance) (flowsieve_ready) == 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} cannot score flows. Its log says how the device failed."

      - alert: FlowsieveSinkFailing
        expr: |
          flowsieve_sink_waiting_alerts > 0
          and rate(flowsieve_sink_delivered_alerts_total[5m]) == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "Alerts are waiting for the {{ $labels.sink }} sink."

      - alert: FlowsieveAlertsDropped
        expr: sum by (sink, reason) (increase(flowsieve_sink_dropped_alerts_total[15m])) > 0
        labels:
          severity: critical
        annotations:
          summary: "Alerts for the {{ $labels.sink }} sink were dropped ({{ $labels.reason }})."

      - alert: FlowsieveIncidentsBehind
        expr: |
          sum by (instance)
            (increase(flowsieve_uncounted_flows_total{reason=~"overload|failure"}[15m])) > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} scored flows that it could not count towards incidents."

      - alert: FlowsieveContextFull
        expr: sum by (instance, kind) (increase(flowsieve_forgotten_total[15m])) > 0
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} has no room for more {{ $labels.kind }}, and may miss slow attacks."

      - alert: FlowsieveContextNotSaved
        expr: sum by (instance) (increase(flowsieve_context_checkpoints_total{outcome="failed"}[15m])) > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} could not save its context. Check the state folder."

      - alert: FlowsieveInputLosing
        expr: |
          sum by (input, event) (increase(
            flowsieve_input_events_total{event=~"failure.*|(lost|dropped|malformed|refused)_.*"}[5m])) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "The input {{ $labels.input }} keeps losing data ({{ $labels.event }})."

      - alert: FlowsieveStreamGap
        expr: |
          sum by (instance) (increase(flowsieve_stream_expiries_total[15m])) > 0
          or sum by (instance) (increase(flowsieve_stream_silent_partitions_total[15m])) > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} went on without some Kafka messages, which were late or had expired."

# Each case has a series that must raise the alert and one that must not. Samples are a minute apart.
rule_files: [rules.yml]
evaluation_interval: 1m

tests:
  - name: incidents by severity
    interval: 1m
    input_series:
      - { series: 'flowsieve_open_incidents{family="dos",severity="high"}', values: 0 2 0 }
      - { series: 'flowsieve_open_incidents{family="scan",severity="medium"}', values: 0 0 1 }
      - { series: 'flowsieve_open_incidents{family="scan",severity="low"}', values: 1 1 1 }
    alert_rule_test:
      - { eval_time: 0m, alertname: FlowsieveIncident }
      - { eval_time: 2m, alertname: FlowsieveSevereIncident }
      - eval_time: 1m
        alertname: FlowsieveSevereIncident
        exp_alerts:
          - exp_labels: { family: dos, severity: critical }
            exp_annotations: { summary: "Open dos incidents: 2. See the console." }
      - eval_time: 2m
        alertname: FlowsieveIncident
        exp_alerts:
          - exp_labels: { family: scan, severity: warning }
            exp_annotations: { summary: "Open scan incidents: 1. See the console." }

  - name: drift that lasts
    interval: 1m
    input_series:
      - { series: 'flowsieve_drift_distance{model="portable",feature="duration"}', values: 0.6x70 }
      - { series: 'flowsieve_drift_distance{model="cic",feature="duration"}', values: 0.6x20 0.1x50 }
    alert_rule_test:
      - { eval_time: 15m, alertname: FlowsieveDrift }
      - eval_time: 65m
        alertname: FlowsieveDrift
        exp_alerts:
          - exp_labels: { model: portable, severity: warning }
            exp_annotations:
              summary: Traffic is unlike what portable was trained on. Check the feed's units, then run flowsieve adapt.

  - name: a target that went down, beside one that is not in use
    interval: 1m
    input_series:
      - { series: 'up{job="flowsieve",instance="unused"}', values: 0x10 }
      - { series: 'up{job="flowsieve-stream",instance="a"}', values: 1x10 }
      - { series: 'up{job="flowsieve-stream",instance="b"}', values: 1 1 0x8 }
    alert_rule_test:
      - eval_time: 6m
        alertname: FlowsieveDown
        exp_alerts:
          - exp_labels: { job: flowsieve-stream, instance: b, severity: critical }
            exp_annotations: { summary: b does not answer. }

  - name: nothing ever came up
    interval: 1m
    input_series:
      - { series: 'up{job="flowsieve",instance="a"}', values: 0x10 }
    alert_rule_test:
      - eval_time: 6m
        alertname: FlowsieveDown
        exp_alerts:
          - exp_labels: { job: flowsieve, instance: a, severity: critical }
            exp_annotations: { summary: a does not answer. }

  - name: a silent feed, beside an idle replica
    interval: 1m
    input_series:
      - { series: 'flowsieve_last_flow_timestamp_seconds{job="flowsieve"}', values: 0+60x5 300x30 }
      - { series: 'flowsieve_last_flow_timestamp_seconds{job="stream",instance="a"}', values: 0+60x35 }
      - { series: 'flowsieve_last_flow_timestamp_seconds{job="stream",instance="b"}', values: 0x35 }
    alert_rule_test:
      - { eval_time: 14m, alertname: FlowsieveFeedSilent }
      - eval_time: 25m
        alertname: FlowsieveFeedSilent
        exp_alerts:
          - exp_labels: { job: flowsieve, severity: critical }
            exp_annotations: { summary: No flows are reaching flowsieve. Check the exporter and the shipper. }

  - name: unscored records, which skipped ones do not dilute
    interval: 1m
    input_series:
      - { series: 'flowsieve_flows_total{model="portable",verdict="benign"}', values: 0+900x20 }
      - { series: 'flowsieve_flows_total{model="portable",verdict="unscored"}', values: 0+100x20 }
      - { series: 'flowsieve_flows_total{model="portable",verdict="skipped"}', values: 0+90000x20 }
      - { series: 'flowsieve_flows_total{model="cic",verdict="benign"}', values: 0+1000x20 }
      - { series: 'flowsieve_flows_total{model="cic",verdict="unscored"}', values: 0+1x20 }
    alert_rule_test:
      - eval_time: 15m
        alertname: FlowsieveUnscoredFlows
        exp_alerts:
          - exp_labels: { model: portable, severity: warning }
            exp_annotations: { summary: portable cannot score 10% of its records. }

  - name: refused requests
    interval: 1m
    input_series:
      - { series: 'flowsieve_requests_total{instance="a",status="200"}', values: 0+30x20 }
      - { series: 'flowsieve_requests_total{instance="a",status="422"}', values: 0+30x20 }
      - { series: 'flowsieve_requests_total{instance="b",status="200"}', values: 0+100x20 }
      - { series: 'flowsieve_requests_total{instance="b",status="429"}', values: 0+1x20 }
    alert_rule_test:
      - eval_time: 15m
        alertname: FlowsieveRefusingRequests
        exp_alerts:
          - exp_labels: { instance: a, severity: warning }
            exp_annotations: { summary: a refuses 50% of requests. }

  - name: slow requests
    interval: 1m
    input_series:
      - { series: 'flowsieve_request_duration_seconds_bucket{instance="a",le="1.0"}', values: 0+90x20 }
      - { series: 'flowsieve_request_duration_seconds_bucket{instance="a",le="5.0"}', values: 0+100x20 }
      - { series: 'flowsieve_request_duration_seconds_bucket{instance="a",le="+Inf"}', values: 0+100x20 }
      - { series: 'flowsieve_request_duration_seconds_bucket{instance="b",le="1.0"}', values: 0+999x20 }
      - { series: 'flowsieve_request_duration_seconds_bucket{instance="b",le="5.0"}', values: 0+1000x20 }
      - { series: 'flowsieve_request_duration_seconds_bucket{instance="b",le="+Inf"}', values: 0+1000x20 }
    alert_rule_test:
      - eval_time: 15m
        alertname: FlowsieveSlow
        exp_alerts:
          - exp_labels: { instance: a, severity: warning }
            exp_annotations: { summary: Over 1% of requests to a take more than a second. }

  - name: a restart that fell back to the CPU, beside a machine that never had a GPU
    interval: 1m
    input_series:
      - { series: 'flowsieve_model_info{instance="a",model="cic",provider="CUDAExecutionProvider"}', values: 1x4 stale }
      - { series: 'flowsieve_model_info{instance="a",model="cic",provider="CPUExecutionProvider"}', values: _x5 1x10 }
      - { series: 'flowsieve_model_info{instance="b",model="cic",provider="CPUExecutionProvider"}', values: 1x15 }
    alert_rule_test:
      - { eval_time: 3m, alertname: FlowsieveGpuLost }
      - eval_time: 12m
        alertname: FlowsieveGpuLost
        exp_alerts:
          - exp_labels: { instance: a, model: cic, severity: warning }
            exp_annotations: { summary: "cic ran on the GPU of a, and now runs on the CPU." }

  - name: a device that failed while serving
    interval: 1m
    input_series:
      - { series: 'flowsieve_ready{instance="a"}', values: 1 0 0 0 }
      - { series: 'flowsieve_ready{instance="b"}', values: 1 1 1 1 }
    alert_rule_test:
      - eval_time: 3m
        alertname: FlowsieveNotReady
        exp_alerts:
          - exp_labels: { instance: a, severity: critical }
            exp_annotations: { summary: a cannot score flows. Its log says how the device failed. }

  - name: a dead sink, beside a busy one
    interval: 1m
    input_series:
      - { series: 'flowsieve_sink_waiting_alerts{sink="webhook"}', values: 3x15 }
      - { series: 'flowsieve_sink_delivered_alerts_total{sink="webhook"}', values: 7x15 }
      - { series: 'flowsieve_sink_dropped_alerts_total{sink="webhook",reason="full"}', values: 0x10 4x5 }
      - { series: 'flowsieve_sink_waiting_alerts{sink="file"}', values: 3x15 }
      - { series: 'flowsieve_sink_delivered_alerts_total{sink="file"}', values: 0+9x15 }
      - { series: 'flowsieve_sink_dropped_alerts_total{sink="file",reason="full"}', values: 0x15 }
    alert_rule_test:
      - { eval_time: 9m, alertname: FlowsieveAlertsDropped }
      - eval_time: 9m
        alertname: FlowsieveSinkFailing
        exp_alerts:
          - exp_labels: { sink: webhook, severity: critical }
            exp_annotations: { summary: Alerts are waiting for the webhook sink. }
      - eval_time: 12m
        alertname: FlowsieveAlertsDropped
        exp_alerts:
          - exp_labels: { sink: webhook, reason: full, severity: critical }
            exp_annotations: { summary: Alerts for the webhook sink were dropped (full). }

  - name: evidence dropped, beside harmless resends
    interval: 1m
    input_series:
      - { series: 'flowsieve_uncounted_flows_total{instance="a",reason="overload"}', values: 0 0 500 500 }
      - { series: 'flowsieve_uncounted_flows_total{instance="b",reason="resent"}', values: 0 0 500 500 }
    alert_rule_test:
      - eval_time: 3m
        alertname: FlowsieveIncidentsBehind
        exp_alerts:
          - exp_labels: { instance: a, severity: warning }
            exp_annotations: { summary: a scored flows that it could not count towards incidents. }

  - name: a full context that cannot be saved, and a lossy input beside a busy one
    interval: 1m
    input_series:
      - { series: 'flowsieve_forgotten_total{instance="a",kind="conversations"}', values: 0+50x70 }
      - { series: 'flowsieve_forgotten_total{instance="b",kind="conversations"}', values: 0 50x69 }
      - { series: 'flowsieve_context_checkpoints_total{instance="a",outcome="failed"}', values: 0+1x70 }
      - { series: 'flowsieve_context_checkpoints_total{instance="b",outcome="saved"}', values: 0+1x70 }
      - { series: 'flowsieve_input_events_total{input="udp",event="lost_datagrams"}', values: 0+3x70 }
      - { series: 'flowsieve_input_events_total{input="udp",event="datagrams"}', values: 0+900x70 }
    alert_rule_test:
      - eval_time: 65m
        alertname: FlowsieveContextFull
        exp_alerts:
          - exp_labels: { instance: a, kind: conversations, severity: warning }
            exp_annotations: { summary: "a has no room for more conversations, and may miss slow attacks." }
      - eval_time: 65m
        alertname: FlowsieveContextNotSaved
        exp_alerts:
          - exp_labels: { instance: a, severity: warning }
            exp_annotations: { summary: a could not save its context. Check the state folder. }
      - eval_time: 65m
        alertname: FlowsieveInputLosing
        exp_alerts:
          - exp_labels: { input: udp, event: lost_datagrams, severity: warning }
            exp_annotations: { summary: The input udp keeps losing data (lost_datagrams). }

  - name: expired messages, beside a worker that misses none
    interval: 1m
    input_series:
      - { series: 'flowsieve_stream_expiries_total{instance="a"}', values: 0 0 1 1 }
      - { series: 'flowsieve_stream_silent_partitions_total{instance="b"}', values: 2 2 2 2 }
    alert_rule_test:
      - eval_time: 3m
        alertname: FlowsieveStreamGap
        exp_alerts:
          - exp_labels: { instance: a, severity: warning }
            exp_annotations: { summary: "a went on without some Kafka messages, which were late or had expired." }

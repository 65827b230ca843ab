# Prometheus alert rules for TMC. docs/monitoring.md says what to do about each.
# They drop the node's labels from a stream's series, so an alert outlasts a change of owner.
groups:
  - name: tmc
    rules:
      - alert: TmcNodeDown
        expr: up{job="tmc"} == 0 or tmc_ready == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} does not answer, or is not ready"

      - alert: TmcDataSourceDown
        expr: min without (instance) (tmc_data_source_up) == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "A node cannot use the data source {{ $labels.data_source }}"

      - alert: TmcStreamWithoutOwner
        expr: max by (job, app, stream) (tmc_stream_owned) == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "No node runs {{ $labels.app }}/{{ $labels.stream }}"

      - alert: TmcNodeUnreachable
        expr: max by (job) (tmc_nodes{state="unreachable"}) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "A node is alive, and another cannot connect to it"

      - alert: TmcCallsFailing
        expr: >-
          sum by (job, app, stream, code)
          (rate(tmc_call_errors_total{code=~"overloaded|unavailable|outcome_unknown|disk_full"}[2m])) > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "Calls to {{ $labels.app }}/{{ $labels.stream }} end in {{ $labels.code }}"

      - alert: TmcOverQuota
        expr: sum by (job, app) (rate(tmc_call_errors_total{code="quota_exceeded"}[2m])) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.app }} is at its quota, so prepares are refused"

      - alert: TmcSlowSync
        expr: histogram_quantile(0.99, sum by (job, instance, le) (rate(tmc_sync_seconds_bucket[5m]))) > 0.3
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Over 1% of the writes of {{ $labels.instance }} take more than 300 ms"

      - alert: TmcInDoubt
        expr: max by (job, app, stream) (tmc_transactions{state="in_doubt"}) > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.app }}/{{ $labels.stream }} has transactions in doubt: {{ $value }}"

      - alert: TmcConflict
        expr: max by (job, app, stream) (tmc_conflicts) > 0
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.app }}/{{ $labels.stream }} has open conflicts: {{ $value }}"

      - alert: TmcDead
        expr: max by (job, app, stream) (tmc_alerts{kind="dead"}) > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.app }}/{{ $labels.stream }} has dead messages"

      - alert: TmcChecksFailing
        expr: >-
          sum by (job, app, stream, fence) (rate(tmc_check_failures_total[3m]))
          / sum by (job, app, stream, fence) (rate(tmc_check_calls_total[3m])) > 0.5
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Most check-backs of {{ $labels.app }}/{{ $labels.stream }} fail"

      - alert: TmcRouteDown
        expr: max by (job, app, stream, route) (tmc_route_down) == 1
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: "The destination of {{ $labels.route }} in {{ $labels.app }}/{{ $labels.stream }} is down"

      - alert: TmcPaused
        expr: max by (job, app, stream, route, topic, group) (tmc_route_paused or tmc_group_paused) == 1
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: "A route or group of {{ $labels.app }}/{{ $labels.stream }} has been paused for an hour"

      - alert: TmcDeliveryLate
        expr: >-
          max by (job, app, stream, route, topic, group) (
          (tmc_route_oldest_seconds > 900 unless tmc_route_paused + tmc_route_down > 0)
          or (tmc_group_oldest_seconds > 900 unless tmc_group_paused == 1))
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "A message of {{ $labels.app }}/{{ $labels.stream }} has waited over 15 minutes"

      - alert: TmcNeedsPerson
        expr: max by (job, app, stream, kind) (tmc_alerts{kind!~"in_doubt|conflict|dead|outage|unavailable"}) > 0
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: "tmc status shows the alert {{ $labels.kind }}"

# promtool test rules deploy/prometheus/alerts_test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - name: a node that is gone or not ready
    interval: 1m
    input_series:
      - series: 'up{job="tmc",instance="a:7400"}'
        values: "1 0x5"
      - series: 'up{job="tmc",instance="b:7400"}'
        values: "1x6"
      - series: 'tmc_ready{job="tmc",instance="b:7400"}'
        values: "1 0x5"
    alert_rule_test:
      - { eval_time: 2m, alertname: TmcNodeDown }
      - eval_time: 3m
        alertname: TmcNodeDown
        exp_alerts:
          - exp_labels: { job: tmc, severity: critical, instance: "a:7400" }
            exp_annotations: { summary: "a:7400 does not answer, or is not ready" }
          - exp_labels: { job: tmc, severity: critical, instance: "b:7400" }
            exp_annotations: { summary: "b:7400 does not answer, or is not ready" }

  - name: a database outage is one alert for all nodes
    interval: 1m
    input_series:
      - series: 'tmc_data_source_up{job="tmc",instance="a:7400",data_source="main"}'
        values: "1 0x3"
      - series: 'tmc_data_source_up{job="tmc",instance="b:7400",data_source="main"}'
        values: "1 0x3"
    alert_rule_test:
      - { eval_time: 1m, alertname: TmcDataSourceDown }
      - eval_time: 2m
        alertname: TmcDataSourceDown
        exp_alerts:
          - exp_labels: { job: tmc, severity: critical, data_source: main }
            exp_annotations: { summary: "A node cannot use the data source main" }

  - name: a handover is no alert, and a stream that nobody takes is
    interval: 1m
    input_series:
      - series: 'tmc_stream_owned{job="tmc",instance="a:7400",app="shop",stream="orders"}'
        values: "1 0x7"
      - series: 'tmc_stream_owned{job="tmc",instance="b:7400",app="shop",stream="orders"}'
        values: "0 0 1 1 0x4"
    alert_rule_test:
      - { eval_time: 1m, alertname: TmcStreamWithoutOwner }
      - { eval_time: 3m, alertname: TmcStreamWithoutOwner }
      - eval_time: 5m
        alertname: TmcStreamWithoutOwner
        exp_alerts:
          - exp_labels: { job: tmc, severity: critical, app: shop, stream: orders }
            exp_annotations: { summary: "No node runs shop/orders" }

  - name: a node that cannot be reached
    interval: 1m
    input_series:
      - series: 'tmc_nodes{job="tmc",instance="a:7400",data_source="main",state="unreachable"}'
        values: "0 1x7"
      - series: 'tmc_nodes{job="tmc",instance="a:7400",data_source="main",state="live"}'
        values: "2x8"
    alert_rule_test:
      - { eval_time: 5m, alertname: TmcNodeUnreachable }
      - eval_time: 6m
        alertname: TmcNodeUnreachable
        exp_alerts:
          - exp_labels: { job: tmc, severity: warning }
            exp_annotations: { summary: "A node is alive, and another cannot connect to it" }

  - name: only the server's own errors count, and only if they last
    interval: 1m
    input_series:
      - series: 'tmc_call_errors_total{job="tmc",instance="a:7400",app="shop",stream="orders",code="overloaded"}'
        values: "0+5x10"
      - series: 'tmc_call_errors_total{job="tmc",instance="a:7400",app="shop",stream="orders",code="id_in_use"}'
        values: "0+5x10"
      - series: 'tmc_call_errors_total{job="tmc",instance="a:7400",app="shop",stream="orders",code="unavailable"}'
        values: "0 9x9"
    alert_rule_test:
      - { eval_time: 4m, alertname: TmcCallsFailing }
      - eval_time: 8m
        alertname: TmcCallsFailing
        exp_alerts:
          - exp_labels: { job: tmc, severity: critical, app: shop, stream: orders, code: overloaded }
            exp_annotations: { summary: "Calls to shop/orders end in overloaded" }

  - name: an application that stays at its quota
    interval: 1m
    input_series:
      - series: 'tmc_call_errors_total{job="tmc",instance="a:7400",app="shop",stream="orders",code="quota_exceeded"}'
        values: "0+5x10"
    alert_rule_test:
      - { eval_time: 4m, alertname: TmcOverQuota }
      - eval_time: 8m
        alertname: TmcOverQuota
        exp_alerts:
          - exp_labels: { job: tmc, severity: warning, app: shop }
            exp_annotations: { summary: "shop is at its quota, so prepares are refused" }

  - name: one slow disk
    interval: 1m
    input_series:
      - series: 'tmc_sync_seconds_bucket{job="tmc",instance="a:7400",app="shop",stream="orders",le="0.3"}'
        values: "0+90x15"
      - series: 'tmc_sync_seconds_bucket{job="tmc",instance="a:7400",app="shop",stream="orders",le="1.0"}'
        values: "0+100x15"
      - series: 'tmc_sync_seconds_bucket{job="tmc",instance="a:7400",app="shop",stream="orders",le="+Inf"}'
        values: "0+100x15"
      - series: 'tmc_sync_seconds_bucket{job="tmc",instance="b:7400",app="shop",stream="orders",le="0.3"}'
        values: "0+100x15"
      - series: 'tmc_sync_seconds_bucket{job="tmc",instance="b:7400",app="shop",stream="orders",le="1.0"}'
        values: "0+100x15"
      - series: 'tmc_sync_seconds_bucket{job="tmc",instance="b:7400",app="shop",stream="orders",le="+Inf"}'
        values: "0+100x15"
    alert_rule_test:
      - { eval_time: 9m, alertname: TmcSlowSync }
      - eval_time: 13m
        alertname: TmcSlowSync
        exp_alerts:
          - exp_labels: { job: tmc, severity: warning, instance: "a:7400" }
            exp_annotations: { summary: "Over 1% of the writes of a:7400 take more than 300 ms" }

  - name: what waits for a person outlasts a change of owner
    interval: 1m
    input_series:
      - series: 'tmc_transactions{job="tmc",instance="a:7400",app="shop",stream="orders",state="in_doubt"}'
        values: "0 2 stale"
      - series: 'tmc_transactions{job="tmc",instance="b:7400",app="shop",stream="orders",state="in_doubt"}'
        values: "_ _ 2 0"
      - series: 'tmc_transactions{job="tmc",instance="a:7400",app="shop",stream="orders",state="prepared"}'
        values: "7x3"
      - series: 'tmc_conflicts{job="tmc",instance="a:7400",app="shop",stream="orders"}'
        values: "0 1 1 0"
      - series: 'tmc_alerts{job="tmc",instance="a:7400",app="shop",stream="orders",kind="dead"}'
        values: "_ 1 1 stale"
      - series: 'tmc_alerts{job="tmc",instance="a:7400",app="shop",stream="orders",kind="idle_group"}'
        values: "_ 1 1 stale"
    alert_rule_test:
      - { eval_time: 1m, alertname: TmcInDoubt }
      - eval_time: 2m
        alertname: TmcInDoubt
        exp_alerts:
          - exp_labels: { job: tmc, severity: critical, app: shop, stream: orders }
            exp_annotations: { summary: "shop/orders has transactions in doubt: 2" }
      - { eval_time: 3m, alertname: TmcInDoubt }
      - eval_time: 1m
        alertname: TmcConflict
        exp_alerts:
          - exp_labels: { job: tmc, severity: critical, app: shop, stream: orders }
            exp_annotations: { summary: "shop/orders has open conflicts: 1" }
      - { eval_time: 3m, alertname: TmcConflict }
      - eval_time: 2m
        alertname: TmcDead
        exp_alerts:
          - exp_labels: { job: tmc, severity: critical, app: shop, stream: orders }
            exp_annotations: { summary: "shop/orders has dead messages" }
      - { eval_time: 3m, alertname: TmcDead }
      - eval_time: 2m
        alertname: TmcNeedsPerson
        exp_alerts:
          - exp_labels: { job: tmc, severity: warning, app: shop, stream: orders, kind: idle_group }
            exp_annotations: { summary: "tmc status shows the alert idle_group" }

  - name: a checker that mostly fails
    interval: 1m
    input_series:
      - series: 'tmc_check_calls_total{job="tmc",instance="a:7400",app="shop",stream="orders",fence="db"}'
        values: "0+10x10"
      - series: 'tmc_check_failures_total{job="tmc",instance="a:7400",app="shop",stream="orders",fence="db"}'
        values: "0+9x10"
      - series: 'tmc_check_calls_total{job="tmc",instance="a:7400",app="shop",stream="orders"}'
        values: "0+10x10"
      - series: 'tmc_check_failures_total{job="tmc",instance="a:7400",app="shop",stream="orders"}'
        values: "0+1x10"
    alert_rule_test:
      - { eval_time: 4m, alertname: TmcChecksFailing }
      - eval_time: 8m
        alertname: TmcChecksFailing
        exp_alerts:
          - exp_labels: { job: tmc, severity: warning, app: shop, stream: orders, fence: db }
            exp_annotations: { summary: "Most check-backs of shop/orders fail" }

  - name: a route that is down or paused is not also late
    interval: 1m
    input_series:
      - series: 'tmc_route_down{job="tmc",instance="a:7400",app="shop",stream="orders",route="down"}'
        values: "1x70"
      - series: 'tmc_route_paused{job="tmc",instance="a:7400",app="shop",stream="orders",route="down"}'
        values: "0x70"
      - series: 'tmc_route_oldest_seconds{job="tmc",instance="a:7400",app="shop",stream="orders",route="down"}'
        values: "0+60x70"
      - series: 'tmc_route_down{job="tmc",instance="a:7400",app="shop",stream="orders",route="held"}'
        values: "0x70"
      - series: 'tmc_route_paused{job="tmc",instance="a:7400",app="shop",stream="orders",route="held"}'
        values: "1x70"
      - series: 'tmc_route_oldest_seconds{job="tmc",instance="a:7400",app="shop",stream="orders",route="held"}'
        values: "0+60x70"
      - series: 'tmc_route_down{job="tmc",instance="a:7400",app="shop",stream="orders",route="slow"}'
        values: "0x70"
      - series: 'tmc_route_paused{job="tmc",instance="a:7400",app="shop",stream="orders",route="slow"}'
        values: "0x70"
      - series: 'tmc_route_oldest_seconds{job="tmc",instance="a:7400",app="shop",stream="orders",route="slow"}'
        values: "0+60x70"
      - series: 'tmc_group_oldest_seconds{job="tmc",instance="a:7400",app="shop",stream="orders",topic="paid",group="mail"}'
        values: "0+60x70"
      - series: 'tmc_group_paused{job="tmc",instance="a:7400",app="shop",stream="orders",topic="paid",group="mail"}'
        values: "0x70"
    alert_rule_test:
      - { eval_time: 9m, alertname: TmcRouteDown }
      - eval_time: 10m
        alertname: TmcRouteDown
        exp_alerts:
          - exp_labels: { job: tmc, severity: critical, app: shop, stream: orders, route: down }
            exp_annotations: { summary: "The destination of down in shop/orders is down" }
      - { eval_time: 59m, alertname: TmcPaused }
      - eval_time: 60m
        alertname: TmcPaused
        exp_alerts:
          - exp_labels: { job: tmc, severity: warning, app: shop, stream: orders, route: held }
            exp_annotations: { summary: "A route or group of shop/orders has been paused for an hour" }
      - { eval_time: 20m, alertname: TmcDeliveryLate }
      - eval_time: 21m
        alertname: TmcDeliveryLate
        exp_alerts:
          - exp_labels: { job: tmc, severity: warning, app: shop, stream: orders, route: slow }
            exp_annotations: { summary: "A message of shop/orders has waited over 15 minutes" }
          - exp_labels: { job: tmc, severity: warning, app: shop, stream: orders, topic: paid, group: mail }
            exp_annotations: { summary: "A message of shop/orders has waited over 15 minutes" }

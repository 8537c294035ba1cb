# promtool test rules rules_test.yml
rule_files: [rules.yml]
tests:
  - name: a healthy site fires nothing
    interval: 1m
    input_series:
      - {series: 'up{job="heartward", process="monitor"}', values: 1x120}
      - {series: 'heartward_ready{process="monitor"}', values: 1x120}
      - {series: 'heartward_frames_received_total{lane="live"}', values: 0+600x120}
      - {series: heartward_frames_committed_total, values: 0+600x120}
      - {series: heartward_database_room_bytes, values: 500000000000-100000x120}
      - {series: heartward_review_gaps, values: 0x20 9x5 0x95}
      - {series: heartward_last_backup_timestamp_seconds, values: 1x120}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[2h])', eval_time: 2h, exp_samples: []}
  - name: each fault fires its rule
    interval: 1m
    input_series:
      - {series: 'up{job="heartward", process="ingest"}', values: 0x120}
      - {series: 'heartward_ready{process="monitor"}', values: 0x120}
      - {series: 'process_start_time_seconds{job="heartward"}', values: 0+60x120}
      - {series: 'heartward_store_up{store="redis"}', values: 0x120}
      - {series: heartward_analysis_lag_seconds, values: 6x120}
      - {series: 'heartward_frames_received_total{lane="live"}', values: 0+600x120}
      - {series: heartward_frames_committed_total, values: 5x120}
      - {series: 'heartward_gateway_silence_seconds{gateway="north"}', values: 0+60x120}
      - {series: 'heartward_gateway_outbox_ratio{gateway="north"}', values: 0.6x120}
      - {series: 'heartward_step_seconds_sum{process="monitor"}', values: 0+55x120}
      - {series: heartward_redis_memory_ratio, values: 0.6x120}
      - {series: heartward_database_room_bytes, values: 500000000000-100000000x120}
      - {series: heartward_review_gaps, values: 3x120}
      - {series: heartward_pending_deliveries, values: 3x120}
      - {series: heartward_set_aside_total, values: 0+60x120}
      - {series: 'heartward_request_seconds_count{status="5xx"}', values: 0+60x120}
      - {series: 'heartward_certificate_expiry_timestamp_seconds{certificate="api"}', values: 86400x120}
      - {series: heartward_last_backup_timestamp_seconds, values: -200000x120}
    promql_expr_test:
      - expr: 'count(count by (alertname) (ALERTS{alertstate="firing"}))'
        eval_time: 2h
        exp_samples: [{labels: "{}", value: 17}]

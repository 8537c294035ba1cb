# For the engineer. Clinicians get their own technical alerts in the console, which do not depend on these.
groups:
  - name: heartward
    rules:
      - alert: HeartwardProcessDown
        expr: up{job="heartward"} == 0
        for: 30s
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.process }} does not answer."}
      - alert: HeartwardProcessStalled
        expr: heartward_ready == 0
        for: 30s
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.process }} is running but cannot do its job."}
      - alert: HeartwardProcessRestarting
        expr: changes(process_start_time_seconds{job="heartward"}[15m]) > 2
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.process }} keeps restarting."}
      - alert: HeartwardStoreDown
        expr: max by (store) (heartward_store_up) == 0
        for: 15s
        labels: {severity: critical}
        annotations: {summary: "The {{ $labels.store }} store does not answer."}
      - alert: HeartwardAnalysisBehind
        expr: max(heartward_analysis_lag_seconds) > 5
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "Analysis is more than 5 s behind the ECG."}
      - alert: HeartwardNothingStored
        expr: sum(rate(heartward_frames_received_total[5m])) > 0 and sum(rate(heartward_frames_committed_total[5m])) == 0
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "Frames are arriving, but none is being stored."}
      - alert: HeartwardGatewaySilent
        expr: max by (gateway) (heartward_gateway_silence_seconds) > 30
        labels: {severity: critical}
        annotations: {summary: "Gateway {{ $labels.gateway }} has stopped reporting."}
      - alert: HeartwardOutboxFilling
        expr: max by (gateway) (heartward_gateway_outbox_ratio) > 0.5
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "The outbox of gateway {{ $labels.gateway }} is over half full."}
      - alert: HeartwardNearCapacity
        expr: rate(heartward_step_seconds_sum{process=~"ingest|monitor|archive"}[5m]) > 0.8
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.process }} is busy over 80% of the time. Add a replica."}
      - alert: HeartwardRedisFilling
        expr: max(heartward_redis_memory_ratio) > 0.5
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Redis is over half full, so backlogs are waiting."}
      - alert: HeartwardDiskFilling
        expr: predict_linear(heartward_database_room_bytes[6h], 7 * 86400) < 0 or heartward_database_room_bytes < 1e9
        for: 1h
        labels: {severity: warning}
        annotations: {summary: "The database will be full within a week."}
      - alert: HeartwardReviewBehind
        expr: min_over_time(heartward_review_gaps[30m]) > 0
        for: 30m
        labels: {severity: warning}
        annotations: {summary: "Late signal has been awaiting analysis for an hour."}
      - alert: HeartwardDeliveriesStuck
        expr: min_over_time(heartward_pending_deliveries[5m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Webhooks or mail are not getting through."}
      - alert: HeartwardMessagesSetAside
        expr: increase(heartward_set_aside_total[15m]) > 100
        labels: {severity: warning}
        annotations: {summary: "A sender keeps sending what cannot be used."}
      - alert: HeartwardApiErrors
        expr: sum(rate(heartward_request_seconds_count{status="5xx"}[5m])) / sum(rate(heartward_request_seconds_count[5m])) > 0.05
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Over 5% of the API's answers are errors."}
      - alert: HeartwardCertificateExpiring
        expr: heartward_certificate_expiry_timestamp_seconds - time() < 30 * 86400
        labels: {severity: warning}
        annotations: {summary: "The {{ $labels.certificate }} certificate has not renewed."}
      - alert: HeartwardBackupOverdue
        expr: time() - max(heartward_last_backup_timestamp_seconds) > 36 * 3600
        for: 1h
        labels: {severity: warning}
        annotations: {summary: "There has been no backup for 36 hours."}

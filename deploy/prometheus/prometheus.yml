global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [rules.yml]

scrape_configs:
  - job_name: heartward
    static_configs:
      - targets:
          - broker:9100
          - ingest:9100
          - monitor:9100
          - archive:9100
          - review:9100
          - diagnosis:9100
          - watch:9100
          - retention:9100
          - notify:9100
          - api:9100
    relabel_configs:
      - {source_labels: [__address__], regex: "(.*):.*", target_label: process}

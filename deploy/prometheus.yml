# For prometheus.yml. Fill the token's file with: upkeep token add prometheus --role viewer
scrape_configs:
  - job_name: upkeep
    scrape_interval: 30s
    authorization:
      credentials_file: upkeep-token
    static_configs:
      - targets: ["127.0.0.1:8800"]

rule_files:
  - alerts.yml

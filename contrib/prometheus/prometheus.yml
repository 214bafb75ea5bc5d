# Scrapes phased's admin listener. Use this file as it is, or copy its entries into your own.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - phased-rules.yml
  - phased-alerts.yml

scrape_configs:
  - job_name: phased
    static_configs:
      - targets: ["127.0.0.1:8081"]
    # An admin listener on any other address needs its bearer token:
    # authorization:
    #   credentials_file: /etc/prometheus/phased-token

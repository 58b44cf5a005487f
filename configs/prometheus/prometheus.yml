# Scrapes any number of booths. docs/prometheus.md has the steps.
global:
  # The rules need a scrape at least every 15 s.
  scrape_interval: 5s
  evaluation_interval: 5s

rule_files:
  - rules.yml

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["127.0.0.1:9093"]

# The rules and the dashboard need each job's name to start with "setwatch", and each target to
# have a `booth` label of its own.
scrape_configs:
  # Booths on this machine, each with its own http.listen.
  - job_name: setwatch
    static_configs:
      - targets: ["127.0.0.1:9470"]
        labels: {booth: main}

  # Booths on other machines need their http.token. Booths that share one can share a job.
  # - job_name: setwatch-remote
  #   authorization:
  #     type: Bearer
  #     credentials_file: setwatch.token
  #   static_configs:
  #     - targets: ["terrace.example:9470"]
  #       labels: {booth: terrace}
  #     - targets: ["basement.example:9470"]
  #       labels: {booth: basement}

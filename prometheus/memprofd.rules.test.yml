# promtool test rules memprofd.rules.test.yml
rule_files: [memprofd.rules.yml]
evaluation_interval: 1m
tests:
  - name: a kill for memory is told from another death, and old ones are no news
    interval: 1m
    input_series:
      - { series: 'memprofd_healthy', values: 1x60 }
      - { series: 'memprofd_service_vanished_total{service="shop"}', values: 3x20 4x40 }
      - { series: 'memprofd_service_out_of_memory_total{service="shop"}', values: 1x20 2x40 }
      - { series: 'memprofd_service_vanished_total{service="mail"}', values: 0x20 1x40 }
      - { series: 'memprofd_service_out_of_memory_total{service="mail"}', values: 0x60 }
    alert_rule_test:
      - eval_time: 5m
        alertname: ProcessKilledForMemory
      - eval_time: 5m
        alertname: ProcessVanished
      - eval_time: 22m
        alertname: ProcessKilledForMemory
        exp_alerts:
          - exp_labels: { service: shop, severity: critical }
            exp_annotations:
              summary: "A process of shop was killed for memory"
              description: "memprofctl processes --service shop --state vanished"
      - eval_time: 22m
        alertname: ProcessVanished
        exp_alerts:
          - exp_labels: { service: mail, severity: warning }
            exp_annotations:
              summary: "A process of mail ended without an exit"
              description: "memprofctl processes --service mail --state vanished"
      - eval_time: 45m
        alertname: ProcessKilledForMemory
      - eval_time: 45m
        alertname: ProcessVanished

  - name: a new service is killed before its first scrape
    interval: 1m
    input_series:
      - { series: 'memprofd_healthy', values: 1x60 }
      - { series: 'memprofd_service_vanished_total{service="new"}', values: _x20 1x40 }
      - { series: 'memprofd_service_out_of_memory_total{service="new"}', values: _x20 1x40 }
    alert_rule_test:
      - eval_time: 21m
        alertname: ProcessKilledForMemory
        exp_alerts:
          - exp_labels: { service: new, severity: critical }
            exp_annotations:
              summary: "A process of new was killed for memory"
              description: "memprofctl processes --service new --state vanished"
      - eval_time: 21m
        alertname: ProcessVanished
      - eval_time: 45m
        alertname: ProcessKilledForMemory

  - name: a limit is near for five minutes
    interval: 1m
    input_series:
      - { series: 'memprofd_service_limit_ratio{service="shop"}', values: 0.5x10 0.95x20 }
      - { series: 'memprofd_service_limit_ratio{service="spiky"}', values: 0.5x15 0.99x2 0.5x12 }
    alert_rule_test:
      - eval_time: 13m
        alertname: MemoryNearLimit
      - eval_time: 18m
        alertname: MemoryNearLimit
        exp_alerts:
          - exp_labels: { service: shop, severity: warning }
            exp_annotations:
              summary: "shop has used 95% of a memory limit"
              description: "memprofctl memory --service shop"

  - name: a leak lasts, and matters
    interval: 1m
    input_series:
      - { series: 'memprofd_service_leak_bytes_per_hour{service="shop"}', values: 52428800x90 }
      - { series: 'memprofd_service_inuse_bytes{service="shop"}', values: 1e9x90 }
      - { series: 'memprofd_service_leak_bytes_per_hour{service="warming"}', values: 52428800x40 0x50 }
      - { series: 'memprofd_service_inuse_bytes{service="warming"}', values: 1e9x90 }
      - { series: 'memprofd_service_leak_bytes_per_hour{service="huge"}', values: 52428800x90 }
      - { series: 'memprofd_service_inuse_bytes{service="huge"}', values: 1e12x90 }
    alert_rule_test:
      - eval_time: 30m
        alertname: MemoryLeak
      - eval_time: 70m
        alertname: MemoryLeak
        exp_alerts:
          - exp_labels: { service: shop, severity: warning }
            exp_annotations:
              summary: "shop leaks 50MiB an hour"
              description: "memprofctl leaks --service shop"

  - name: the daemon's own health
    interval: 1m
    input_series:
      - { series: 'up{job="memprofd", instance="a"}', values: 1x10 0x30 }
      - { series: 'memprofd_healthy{job="memprofd", instance="b"}', values: 1x10 0x30 }
      - { series: 'memprofd_healthy{job="memprofd", instance="restarted"}', values: 1x25 0 1x14 }
      - { series: 'memprofd_dumps_refused_total{job="memprofd", instance="c"}', values: 7x20 8x20 }
      - { series: 'memprofd_upkeep_failures_total{job="memprofd", instance="d"}', values: 0x20 1+1x20 }
      - { series: 'memprofd_forward_failing{job="memprofd", instance="e"}', values: 0x10 1x30 }
    alert_rule_test:
      - eval_time: 9m
        alertname: MemprofdDown
      - eval_time: 9m
        alertname: MemprofdUnhealthy
      - eval_time: 9m
        alertname: MemprofdRefusing
      - eval_time: 9m
        alertname: MemprofdWorkFailing
      - eval_time: 9m
        alertname: MemprofdBehind
      - eval_time: 30m
        alertname: MemprofdDown
        exp_alerts:
          - exp_labels: { job: memprofd, instance: a, severity: critical }
            exp_annotations:
              summary: "memprofd on a does not answer"
              description: "systemctl status memprofd"
      - eval_time: 30m
        alertname: MemprofdUnhealthy
        exp_alerts:
          - exp_labels: { job: memprofd, instance: b, severity: critical }
            exp_annotations:
              summary: "memprofd on b cannot store profiles"
              description: "memprofctl status"
      - eval_time: 30m
        alertname: MemprofdRefusing
        exp_alerts:
          - exp_labels: { job: memprofd, instance: c, severity: warning }
            exp_annotations:
              summary: "memprofd on c turns profiles or clients away"
              description: "journalctl -u memprofd"
      - eval_time: 30m
        alertname: MemprofdWorkFailing
        exp_alerts:
          - exp_labels: { job: memprofd, instance: d, severity: warning }
            exp_annotations:
              summary: "Background work of memprofd on d fails"
              description: "journalctl -u memprofd"
      - eval_time: 30m
        alertname: MemprofdBehind
        exp_alerts:
          - exp_labels: { job: memprofd, instance: e, severity: warning }
            exp_annotations:
              summary: "memprofd on e is cut off from its cluster, or behind it"
              description: "memprofctl status"

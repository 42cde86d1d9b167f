# Alert rules for Prometheus. They expect memprofd's /metrics to be scraped by a job named "memprofd".
# The guides in memprofd's manual lead from each of the first four to the line of code.
groups:
  - name: memprofd-services
    rules:
      # The second half is for a service whose very first sample already counts a kill.
      - alert: ProcessKilledForMemory
        expr: >
          increase(memprofd_service_out_of_memory_total[15m]) > 0
          or (memprofd_service_out_of_memory_total > 0 unless memprofd_service_out_of_memory_total offset 15m)
          and on (job, instance) memprofd_healthy offset 15m
        labels: { severity: critical }
        annotations:
          summary: "A process of {{ $labels.service }} was killed for memory"
          description: "memprofctl processes --service {{ $labels.service }} --state vanished"

      # A program that dies of SIGTERM has vanished too. If yours stop that way, leave their services out here.
      - alert: ProcessVanished
        expr: >
          (increase(memprofd_service_vanished_total[15m]) > 0
          or (memprofd_service_vanished_total > 0 unless memprofd_service_vanished_total offset 15m)
          and on (job, instance) memprofd_healthy offset 15m)
          unless (increase(memprofd_service_out_of_memory_total[15m]) > 0
          or (memprofd_service_out_of_memory_total > 0 unless memprofd_service_out_of_memory_total offset 15m))
        labels: { severity: warning }
        annotations:
          summary: "A process of {{ $labels.service }} ended without an exit"
          description: "memprofctl processes --service {{ $labels.service }} --state vanished"

      - alert: MemoryNearLimit
        expr: memprofd_service_limit_ratio > 0.9
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.service }} has used {{ $value | humanizePercentage }} of a memory limit"
          description: "memprofctl memory --service {{ $labels.service }}"

      # The hour lets the caches of a new release fill. A leak counts if it adds a twentieth to the heap in a day.
      - alert: MemoryLeak
        expr: >
          memprofd_service_leak_bytes_per_hour > 1024 * 1024
          and memprofd_service_leak_bytes_per_hour * 24 > memprofd_service_inuse_bytes / 20
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.service }} leaks {{ $value | humanize1024 }}B an hour"
          description: "memprofctl leaks --service {{ $labels.service }}"

  - name: memprofd-daemon
    rules:
      - alert: MemprofdDown
        expr: up{job="memprofd"} == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "memprofd on {{ $labels.instance }} does not answer"
          description: "systemctl status memprofd"

      - alert: MemprofdUnhealthy
        expr: avg_over_time(memprofd_healthy[10m]) < 0.5
        labels: { severity: critical }
        annotations:
          summary: "memprofd on {{ $labels.instance }} cannot store profiles"
          description: "memprofctl status"

      - alert: MemprofdRefusing
        expr: >
          increase(memprofd_dumps_refused_total[15m]) > 0 or increase(memprofd_connections_refused_total[15m]) > 0
          or increase(memprofd_forward_refused_total[15m]) > 0 or increase(memprofd_consume_set_aside_total[15m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "memprofd on {{ $labels.instance }} turns profiles or clients away"
          description: "journalctl -u memprofd"

      - alert: MemprofdWorkFailing
        expr: >
          increase(memprofd_upkeep_failures_total[15m]) > 0 or increase(memprofd_snapshot_failures_total[15m]) > 0
          or increase(memprofd_snapshot_hook_failures_total[15m]) > 0
          or increase(memprofd_service_metrics_failures_total[15m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "Background work of memprofd on {{ $labels.instance }} fails"
          description: "journalctl -u memprofd"

      - alert: MemprofdBehind
        expr: memprofd_forward_failing == 1 or memprofd_consume_current == 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "memprofd on {{ $labels.instance }} is cut off from its cluster, or behind it"
          description: "memprofctl status"

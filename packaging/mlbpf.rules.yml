# Example alert rules for Prometheus. The thresholds are yours to change.
groups:
  - name: mlbpf
    rules:
      # mlbpf_process_warnings leaves out small losses and warm-ups, as the log's warnings do.
      - alert: MlbpfLeak
        expr: mlbpf_process_lost_bytes and ignoring (kind) mlbpf_process_warnings{kind="leak"}
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.command }} on {{ $labels.instance }} has lost {{ $value | humanize1024 }}B"
          description: "mlbpf_type_lost_bytes or mlbpf_site_lost_bytes names the line, and mlbpf report gives the stack."

      - alert: MlbpfGrowth
        expr: mlbpf_process_warnings{kind="growth"}
        for: 10m
        labels:
          severity: info
        annotations:
          summary: "{{ $labels.command }} on {{ $labels.instance }} keeps growing"

      - alert: MlbpfMemoryRunsOut
        expr: >-
          mlbpf_process_time_left_seconds < 6 * 3600
          and ignoring (kind) mlbpf_process_warnings{kind="growth"}
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.command }} on {{ $labels.instance }} reaches its limit in {{ $value | humanizeDuration }}"

      # The series appears with its first error, which increase() would miss.
      - alert: MlbpfBadFree
        expr: mlbpf_process_errors unless mlbpf_process_errors <= mlbpf_process_errors offset 1h
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.command }} on {{ $labels.instance }}: {{ $labels.kind }}"

      - alert: MlbpfDropsEvents
        expr: delta(mlbpf_dropped_events[15m]) > 0
        labels:
          severity: info
        annotations:
          summary: "mlbpf on {{ $labels.instance }} drops events, so findings may be missing"

      - alert: MlbpfStalled
        expr: >-
          time() - mlbpf_snapshot_timestamp_seconds > 3 * mlbpf_snapshot_interval_seconds + 300
          or mlbpf_history_failing == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "mlbpf on {{ $labels.instance }} takes or saves no snapshots"

      # A dead service has no metrics, so none of the other rules can fire. Its target is known by
      # the name of its job, or by having answered within the last week.
      - alert: MlbpfDown
        expr: >-
          up == 0 and on (job, instance)
          (up{job=~".*mlbpf.*"} or last_over_time(mlbpf_snapshot_interval_seconds[7d]))
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "mlbpf on {{ $labels.instance }} does not answer"

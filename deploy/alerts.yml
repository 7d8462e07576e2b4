# Prometheus alert rules. They expect the API's /metrics to be scraped as the job "upkeep".
groups:
  - name: upkeep
    rules:
      - alert: UpkeepIsNotScraped
        expr: absent(up{job="upkeep"} == 1)
        for: 5m
        annotations:
          summary: Upkeep's API or the application's database is down.
      - alert: UpkeepIsStalled
        expr: max by (kind) (upkeep_stalled) > 0
        for: 2m
        annotations:
          summary: Dagster does not get work done ({{ $labels.kind }}); `upkeep status` has the cause.
      - alert: UpkeepChecksHaveStopped
        expr: time() - upkeep_job_last_success_timestamp_seconds{upkeep_job="check_compliance"} > 2 * 3600
        for: 1h
        annotations:
          summary: The hourly checks do not run. Is Dagster's daemon up?
      - alert: UpkeepCheckIsRed
        expr: upkeep_red_checks > 0
        annotations:
          summary: An ERROR check failed; `upkeep status` names it.
      - alert: UpkeepDispatchesAreOverdue
        expr: upkeep_dispatch_backlog_age_seconds > 3600
        annotations:
          summary: A dispatch has been due for over an hour.
      - alert: UpkeepTargetIsPaused
        expr: upkeep_target_paused > 0
        for: 15m
        annotations:
          summary: The target {{ $labels.target }} keeps failing; `upkeep target list` has the cause.
      - alert: UpkeepTargetWasLeftPaused
        expr: upkeep_target_paused_by_hand > 0
        for: 24h
        annotations:
          summary: A person paused the target {{ $labels.target }} a day ago. Was it forgotten?
      - alert: UpkeepTargetFailsOften
        expr: >-
          sum by (target) (increase(upkeep_target_requests_total{outcome="failed"}[1h])) > 20
          and sum by (target) (increase(upkeep_target_requests_total{outcome="failed"}[1h]))
          > 0.5 * sum by (target) (increase(upkeep_target_requests_total[1h]))
        annotations:
          summary: Over half of the last hour's requests to {{ $labels.target }} cost an attempt.
      - alert: UpkeepTargetIsSlow
        expr: >-
          sum by (target) (rate(upkeep_target_request_seconds_total{outcome="delivered"}[1h]))
          / sum by (target) (rate(upkeep_target_requests_total{outcome="delivered"}[1h])) > 30
        annotations:
          summary: The target {{ $labels.target }} takes over 30 seconds for each request.
      - alert: UpkeepPathIsPaused
        expr: upkeep_path_paused > 0
        for: 15m
        annotations:
          summary: Sending by {{ $labels.path }} is paused; `upkeep doctor` tries it.
      - alert: UpkeepOutboxIsStuck
        expr: upkeep_outbox_waiting > 0
        for: 1h
        annotations:
          summary: Messages are waiting, so Upkeep's own alerts may not arrive.
      - alert: UpkeepDeadLettersAreNeglected
        expr: upkeep_open_dead_letters > 0
        for: 24h
        annotations:
          summary: Dead letters of kind {{ $labels.kind }} are open; see `upkeep dlq list`.

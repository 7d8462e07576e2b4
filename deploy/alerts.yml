# Prometheus alert rules. They expect the API's /metrics to be scraped as the job "upkeep".
groups:
  - name: upkeep
    rules:
      - alert: UpkeepIsNotScraped
        expr: absent(up{job="upkeep"} == 1)
        for: 5m
        annotations:
          summary: Upkeep's API or the application's database is down.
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

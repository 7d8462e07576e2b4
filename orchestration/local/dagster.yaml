# dagster-postgres, on DAGSTER_POSTGRES_URL or, if that is unset, on the embedded PostgreSQL.
storage:
  custom:
    module: orchestration.local.storage
    class: PostgresStorage

run_coordinator:
  module: dagster.core.run_coordinator
  class: QueuedRunCoordinator
  config:
    dequeue_interval_seconds: 1
    # A run that crashed stays STARTED for a while, and must not use up a slot.
    # The sensors limit how many runs they launch.
    max_concurrent_runs: -1

run_monitoring:
  enabled: true
  poll_interval_seconds: 60
  max_runtime_seconds: 43200
  free_slots_after_run_end_seconds: 60

sensors:
  use_threads: true
  num_workers: 4

retention:
  sensor:
    purge_after_days:
      skipped: 1
      failure: 14
      success: 14
  schedule:
    purge_after_days:
      skipped: 14

telemetry:
  enabled: false

nux:
  enabled: false

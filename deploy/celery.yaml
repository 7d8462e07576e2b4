# Append this to dagster.yaml, on every machine, to have Celery workers carry out the runs.
run_launcher:
  module: dagster_celery.launcher
  class: CeleryRunLauncher
  config:
    broker:
      env: CELERY_BROKER_URL
    backend:
      env: CELERY_BROKER_URL
    default_queue: dagster

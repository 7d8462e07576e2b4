# For `dagster-celery worker start -y`.
execution:
  celery:
    broker:
      env: CELERY_BROKER_URL
    backend:
      env: CELERY_BROKER_URL

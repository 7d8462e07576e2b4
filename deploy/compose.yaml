# docker compose -f deploy/compose.yaml run --rm upkeep init
# docker compose -f deploy/compose.yaml run --rm upkeep doctor
# docker compose -f deploy/compose.yaml up -d
# Any other command runs as doctor does, also while Upkeep is up.
name: upkeep
services:
  upkeep:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    # Reaps the processes of finished runs.
    init: true
    restart: unless-stopped
    stop_grace_period: 1m
    # Dagster's UI has no login, so both stay on loopback, behind nginx.conf.
    ports:
      - 127.0.0.1:3000:3000
      - 127.0.0.1:8800:8800
    volumes:
      - state:/srv/upkeep
volumes:
  state:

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
    # Dagster's UI has no login, so all stay on loopback, behind nginx.conf.
    ports:
      - 127.0.0.1:3000:3000
      - 127.0.0.1:3001:3001
      - 127.0.0.1:8800:8800
    environment:
      # nginx arrives from Docker's gateway. Unless its X-Forwarded-For is believed, all visitors
      # share one sign-in limit. Remove this if you publish the port beyond loopback.
      FORWARDED_ALLOW_IPS: "*"
    volumes:
      - state:/srv/upkeep
volumes:
  state:

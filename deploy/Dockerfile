# Build it from the project's root: docker build -f deploy/Dockerfile -t upkeep .
FROM python:3.11-slim AS build
WORKDIR /source
COPY pyproject.toml requirements.lock README.md ./
COPY orchestration orchestration
RUN python -m venv /opt/upkeep \
    && /opt/upkeep/bin/pip install --no-cache-dir -c requirements.lock ".[embedded,s3,temporal]"

FROM python:3.11-slim
COPY --from=build /opt/upkeep /opt/upkeep
ENV PATH="/opt/upkeep/bin:$PATH"
RUN useradd --system --create-home --home-dir /srv/upkeep upkeep
USER upkeep
# The settings, the secrets and Dagster's embedded database.
WORKDIR /srv/upkeep
VOLUME /srv/upkeep
EXPOSE 3000 3001 8800
ENTRYPOINT ["upkeep"]
CMD ["up", "--host", "0.0.0.0", "--ui-host", "0.0.0.0", "--read-only-port", "3001"]

# Build from the repository's root: docker build -f services/Dockerfile .
FROM python:3.11-slim-bookworm AS build
WORKDIR /source
COPY . .
RUN python -m venv /opt/stook \
    && /opt/stook/bin/pip install --no-cache-dir --constraint constraints.txt ".[fans,links,mongo,parquet,web]"

FROM python:3.11-slim-bookworm
# For promo pages. Debian keeps only its latest version, so there is none to pin.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends chromium fonts-liberation \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --create-home stook \
    && install -d -o stook -g stook /data
COPY --from=build /opt/stook /opt/stook
ENV PATH=/opt/stook/bin:$PATH \
    STOOK_HOME=/data
USER 10001:10001
WORKDIR /data
VOLUME /data
CMD ["stook", "serve"]

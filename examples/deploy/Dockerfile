# Build it from the repository's root: docker build -f examples/deploy/Dockerfile .
FROM python:3.12-slim

COPY pyproject.toml README.md LICENSE /source/
COPY server /source/server
COPY connectors /source/connectors
COPY sandbox /source/sandbox
COPY common /source/common
RUN pip install --no-cache-dir '/source[redis,otel]' && rm -r /source && useradd --create-home callsheet

USER callsheet
EXPOSE 8080
HEALTHCHECK CMD ["python", "-c", "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8080/healthz')"]
CMD ["callsheet", "serve", "--http", "0.0.0.0:8080", "--config", "/etc/callsheet/config.json"]

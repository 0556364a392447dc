# Targets: cpu (the default), cuda and training.
FROM python:3.11-slim-bookworm AS build
RUN python -m venv /opt/lesionlens
WORKDIR /source
COPY . .
RUN /opt/lesionlens/bin/pip install --no-cache-dir --constraint constraints.txt '.[heic]'

# CUDA and cuDNN come as wheels, so a host needs only NVIDIA's driver and container toolkit.
FROM build AS build-cuda
RUN /opt/lesionlens/bin/pip install --no-cache-dir --constraint constraints.txt '.[heic,cuda]'

FROM build AS build-training
RUN /opt/lesionlens/bin/pip install --no-cache-dir --constraint constraints.txt '.[heic,train]'

FROM python:3.11-slim-bookworm AS runtime
RUN useradd --uid 10001 --no-create-home --home-dir /cache lesionlens \
    && install -d -o lesionlens -g lesionlens -m 700 /data /backups /cache
USER 10001
ENV PATH=/opt/lesionlens/bin:$PATH LESIONLENS_DATA_DIR=/data
WORKDIR /data
VOLUME ["/data", "/cache"]
EXPOSE 8000
HEALTHCHECK --start-period=120s --timeout=15s \
    CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8000); c.request('GET', '/readyz'); exit(c.getresponse().status != 200)"]
ENTRYPOINT ["lesionlens"]
CMD ["serve", "--host", "0.0.0.0"]

FROM runtime AS training
COPY --from=build-training /opt/lesionlens /opt/lesionlens
HEALTHCHECK NONE
CMD ["retrain", "--dry-run"]

FROM runtime AS cuda
COPY --from=build-cuda /opt/lesionlens /opt/lesionlens
ENV LESIONLENS_DEVICE=cuda

FROM runtime AS cpu
COPY --from=build /opt/lesionlens /opt/lesionlens

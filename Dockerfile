FROM python:3.11-slim AS build
WORKDIR /source
COPY . .
RUN python -m venv /opt/lesionlens \
    && /opt/lesionlens/bin/pip install --no-cache-dir --constraint constraints.txt '.[heic]'

FROM python:3.11-slim
COPY --from=build /opt/lesionlens /opt/lesionlens
RUN useradd --create-home --uid 10001 lesionlens && install -d -o lesionlens -m 700 /data
USER 10001
ENV PATH=/opt/lesionlens/bin:$PATH LESIONLENS_DATA_DIR=/data
VOLUME /data
EXPOSE 8000
HEALTHCHECK --start-period=60s \
    CMD ["python", "-c", "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8000/readyz')"]
CMD ["lesionlens", "serve", "--host", "0.0.0.0"]

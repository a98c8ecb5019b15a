# NVIDIA's libraries come as wheels (the `cuda` extra) and the driver from the host, so one plain
# base serves both images. Without a GPU, build with `--build-arg EXTRAS=kafka`.
FROM python:3.14-slim-trixie AS build

ARG EXTRAS=cuda,kafka
WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY service service
COPY training training
COPY models models
RUN python -m venv /venv
RUN /venv/bin/pip install --no-cache-dir --constraint constraints.txt ".[${EXTRAS}]"
# Numba's cache is for one CPU model. The generic one makes it valid wherever the image runs.
RUN NUMBA_CPU_NAME=generic NUMBA_CACHE_DIR=/venv/numba-cache /venv/bin/python -m flowsieve.compiled \
    && mkdir -p /venv/numba-cache && chmod -R a+rX /venv/numba-cache
COPY deploy/entrypoint.sh /venv/bin/

FROM python:3.14-slim-trixie

RUN useradd --uid 10001 --user-group --create-home --home-dir /var/lib/flowsieve flowsieve
COPY --from=build /venv /venv
ENV PATH=/venv/bin:$PATH \
    ORT_DISABLE_TELEMETRY=1 \
    PYTHONUNBUFFERED=1 \
    NUMBA_CPU_NAME=generic \
    NUMBA_CACHE_DIR=/tmp/numba-cache \
    FLOWSIEVE_STATE_DIR=/var/lib/flowsieve/state \
    FLOWSIEVE_HOST=0.0.0.0 \
    FLOWSIEVE_PORT=8000
USER 10001:10001
WORKDIR /var/lib/flowsieve
VOLUME /var/lib/flowsieve
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s \
    CMD python -c "import urllib.request as r; r.build_opener(r.ProxyHandler({})).open('http://127.0.0.1:$FLOWSIEVE_PORT/readyz')"
ENTRYPOINT ["entrypoint.sh"]
CMD ["serve"]

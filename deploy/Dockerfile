# One image runs every part but Redis and PostgreSQL. It holds no torch.
FROM python:3.11-slim-bookworm AS build
WORKDIR /source
RUN python -m venv /opt/heartward
# Dependencies come first, so that a change of code does not fetch them again.
COPY pyproject.toml constraints.txt ./
RUN python -c "import tomllib; print(*tomllib.load(open('pyproject.toml', 'rb'))['project']['dependencies'], sep='\n')" >requirements.txt \
 && /opt/heartward/bin/pip install --no-cache-dir --constraint constraints.txt --requirement requirements.txt
COPY . .
RUN /opt/heartward/bin/pip install --no-cache-dir --no-deps .

FROM python:3.11-slim-bookworm
# Each Mosquitto is the child of its supervisor, which rewrites its passwords and signals it.
RUN command -v mosquitto \
 || (apt-get update && apt-get install -y --no-install-recommends mosquitto && rm -rf /var/lib/apt/lists/*)
# A new volume takes the owner and mode of the folder that it is mounted on.
RUN useradd --uid 10001 --home-dir /tmp --no-create-home heartward \
 && install -d -o heartward -g heartward -m 700 /state /secrets/trust /secrets/redis /secrets/postgres \
      /secrets/admin /secrets/gateway-1 /secrets/gateway-2 /secrets/simulators /secrets/grafana
COPY --from=build /opt/heartward /opt/heartward
ENV PATH=/opt/heartward/bin:$PATH PYTHONUNBUFFERED=1 OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 \
    NUMBA_CACHE_DIR=/tmp/numba HEARTWARD_LOG_FORMAT=json
# Compiled now, so that a restarted monitor is back in seconds. Numba reads only a cache that it can write.
RUN NUMBA_CACHE_DIR=/opt/numba python -c "from heartward_analysis.ecg import EcgAnalyser; EcgAnalyser()" \
 && chmod -R a+rX /opt/numba
USER 10001:10001
ENTRYPOINT ["sh", "-c", "cp -R /opt/numba /tmp/ && exec \"$@\"", "--"]
CMD ["heartward", "--help"]

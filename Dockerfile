FROM python:3.11-slim AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md ./
COPY service service
RUN python -m venv /opt/clusterd \
    && /opt/clusterd/bin/pip install --no-cache-dir --constraint constraints.txt '.[postgres,s3,dask]'

FROM python:3.11-slim
# The font lets PNG plots show Chinese names.
RUN apt-get update && apt-get install --yes --no-install-recommends fonts-wqy-microhei && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home clusterd && install --directory --owner clusterd /data
COPY --from=build /opt/clusterd /opt/clusterd
# Kernels are compiled for the CPU that runs them, so at the first start and not here.
ENV PATH=/opt/clusterd/bin:$PATH CLUSTERD_HOST=0.0.0.0 CLUSTERD_DATA_DIR=/data CLUSTERD_CACHE_DIR=/data/kernels
USER 10001
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=15s --start-period=120s \
    CMD ["python", "-c", "import urllib.request as u; u.urlopen('http://127.0.0.1:8000/health/ready', timeout=5)"]
CMD ["clusterd", "serve"]

# From the project's root: docker build -f docker/Dockerfile -t line-spark .
# The official image supplies the entry point that Spark on Kubernetes calls.
ARG SPARK_VERSION=4.3.0
FROM apache/spark:${SPARK_VERSION} AS spark

# Its own Python is older than pyspark needs, so the rest comes from here.
FROM python:3.12-slim-bookworm
ARG SPARK_VERSION
# hadolint ignore=DL3008
RUN apt-get update \
 && apt-get install -y --no-install-recommends openjdk-17-jre-headless procps tini \
 && rm -rf /var/lib/apt/lists/* \
 && useradd --uid 185 --no-create-home spark \
 && install -d -o spark /opt/work /data
COPY --from=spark /opt/entrypoint.sh /opt/decom.sh /opt/
COPY pyproject.toml README.md /src/
COPY jobs /src/jobs
COPY line_spark /src/line_spark
COPY docker/install.sh /src/
RUN sh /src/install.sh /src /opt/line-spark "${SPARK_VERSION}"

ENV SPARK_HOME=/opt/line-spark/spark \
    PATH=/opt/line-spark/bin:$PATH \
    PYSPARK_PYTHON=/opt/line-spark/bin/python \
    NUMBA_CACHE_DIR=/opt/work/numba
WORKDIR /opt/work
USER 185
ENTRYPOINT ["/opt/entrypoint.sh"]

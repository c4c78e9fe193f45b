# From the project's root: docker build -f docker/Dockerfile -t line-spark .
# The official image supplies the entry point that Spark on Kubernetes calls.
ARG SPARK_VERSION=4.3.0
FROM apache/spark:${SPARK_VERSION} AS spark

FROM maven:3.9-eclipse-temurin-17 AS jars
COPY docker/pom.xml /src/
RUN mvn -q -B -f /src/pom.xml dependency:copy-dependencies -DoutputDirectory=/opt/jars

# The official image's Python is older than pyspark needs, so the rest comes from here.
FROM python:3.12-slim-bookworm
ARG SPARK_VERSION
# Spark's entry point needs tini, and gosu to leave root. Any uid may write the two folders.
# hadolint ignore=DL3008
RUN apt-get update \
 && apt-get install -y --no-install-recommends \
      gosu libnss-wrapper openjdk-17-jre-headless procps tini \
 && rm -rf /var/lib/apt/lists/* \
 && useradd --uid 185 --home-dir /opt/work --no-create-home spark \
 && install -d -m 1777 /opt/work /data
COPY --from=spark /opt/entrypoint.sh /opt/decom.sh /opt/
COPY --from=jars /opt/jars /opt/jars
COPY docker/any-user.sh /opt/
COPY pyproject.toml README.md docker/install.sh /src/
COPY jobs /src/jobs
COPY line_spark /src/line_spark
RUN PIP_NO_CACHE_DIR=1 sh /src/install.sh /src /opt/line-spark "${SPARK_VERSION}" /opt/jars

ENV HOME=/opt/work \
    SPARK_HOME=/opt/line-spark/spark \
    PATH=/opt/line-spark/bin:$PATH \
    PYSPARK_PYTHON=/opt/line-spark/bin/python \
    NUMBA_CACHE_DIR=/opt/work/numba
WORKDIR /opt/work
USER 185
ENTRYPOINT ["sh", "/opt/any-user.sh", "/opt/entrypoint.sh"]

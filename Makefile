PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
export PATH := $(BIN):$(PATH)
export SPARK_LOCAL_IP ?= 127.0.0.1
# A small Spark job keeps about one core busy.
PYTEST := pytest -q -n 2 --dist loadfile

.PHONY: demo test lint test-manual test-cluster test-lake bench docs java

demo: java $(VENV)/.core
	python -m line_spark.demo out/demo
	line-spark train --edges out/demo/edges.parquet --output out/demo/store
	@for id in chess-0 jazz-7 baking-42; do echo; echo "Nearest to $$id:"; line-spark similar out/demo/store $$id -k 5 || exit; done

test: java $(VENV)/.dev
	$(PYTEST)

lint: $(VENV)/.dev
	ruff check . && ruff format --check . && mypy

test-manual: java $(VENV)/.dev
	pytest -q -n 2 -o addopts= tests/manual

test-cluster: java $(VENV)/.dev .tools/conda/.done
	pytest -q -n 2 -o addopts= tests/cluster

test-lake: java $(VENV)/.dev .tools/conda/.done .tools/jars/.done .tools/spark-4.1/.done
	$(PYTEST) -o addopts= tests/lake

# make bench ARGS="--graph DIR --cpp path/to/line"; see docs/performance.md.
bench: java $(VENV)/.bench .tools/grape/.done
	python -m benchmarks --grape-python .tools/grape/bin/python $(ARGS)

docs: $(VENV)/.core
	python -c "from line_spark.cli.options import reference; print(reference(), end='')" > docs/options.md

java:
	@"$${JAVA_HOME:+$$JAVA_HOME/bin/}java" -version >/dev/null 2>&1 || { echo "Install Java 17 or later first (apt install openjdk-17-jre-headless, or brew install openjdk@17)."; exit 1; }

$(VENV)/.core: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install -q -e . && touch $@

$(VENV)/.dev $(VENV)/.bench: $(VENV)/.%: $(VENV)/.core
	$(BIN)/python -m pip install -q -e '.[$*]' && touch $@

.tools/grape/.done: | $(VENV)/.bench
	uv venv -q --clear --python $(BIN)/python $(@D)
	uv pip install -q --python $(@D) grape pyarrow && touch $@

# An S3 server, and the oldest supported Python.
.tools/conda/.done:
	@command -v micromamba >/dev/null || { echo "Install micromamba first: it fetches SeaweedFS and Python 3.10."; exit 1; }
	micromamba create -q -y -p $(abspath $(@D)) -c conda-forge seaweedfs python=3.10 && touch $@

.tools/jars/.done: tests/lake/pom.xml docker/pom.xml
	rm -rf $(@D)
	mvn -q -B -f docker/pom.xml dependency:copy-dependencies -DoutputDirectory=$(abspath $(@D))/s3
	for each in delta iceberg gcs yarn; do \
	  mvn -q -B -f $< -P$$each dependency:copy-dependencies -DoutputDirectory=$(abspath $(@D))/$$each || exit; \
	done; touch $@

# The newest Spark that Iceberg is built for.
.tools/spark-4.1/.done: | $(VENV)/.dev
	uv pip install -q --python $(BIN)/python --target $(@D) --no-deps 'pyspark==4.1.*' && touch $@

include tests/airflow/airflow.mk

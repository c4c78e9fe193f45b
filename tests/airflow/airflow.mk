.PHONY: test-airflow

test-airflow: java $(VENV)/.dev .tools/conda/.done .tools/jars/.done .tools/airflow-3/.done .tools/airflow-2/.done
	pytest -q -o addopts= tests/airflow

# Airflow's Spark provider brings its own pyspark, so each Airflow lives apart. These are the newest
# releases, and the oldest that the operator allows.
AIRFLOW_3 := 'apache-airflow>=3,<4'
AIRFLOW_2 := 'apache-airflow==2.11.*' 'apache-airflow-providers-apache-spark==5.3.*'
# With version 51, Airflow 2.11 cannot read a connection's extras.
AIRFLOW_2 += 'cryptography<47'

.tools/airflow-%/.done: airflow_operator/pyproject.toml tests/airflow/airflow.mk | $(VENV)/.dev
	uv venv -q --clear --python $(BIN)/python $(@D)
	uv pip install -q --compile-bytecode --python $(@D) $(AIRFLOW_$*) -e 'airflow_operator[s3,kubernetes]' && touch $@

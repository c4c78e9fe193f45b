.PHONY: test-airflow

test-airflow: java $(VENV)/.dev .tools/airflow/.done
	pytest -q -o addopts= tests/airflow

# Airflow's Spark provider brings its own pyspark-client, so it lives apart.
.tools/airflow/.done: | $(VENV)/.dev
	uv venv -q --clear --python $(BIN)/python $(@D)
	uv pip install -q --python $(@D) 'apache-airflow>=3.1,<4' apache-airflow-providers-apache-spark && touch $@

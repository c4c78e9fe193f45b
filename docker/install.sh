#!/bin/sh
# install.sh SOURCE PREFIX SPARK_VERSION: an environment with line-spark, and Spark at PREFIX/spark.
set -eu
python3 -m venv "$2"
"$2/bin/pip" install --quiet "pyspark==$3" "$1"
ln -s "$("$2/bin/python" -c 'import pyspark; print(pyspark.__path__[0])')" "$2/spark"

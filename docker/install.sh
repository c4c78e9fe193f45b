#!/bin/sh
# install.sh SOURCE PREFIX SPARK_VERSION JARS: an environment with line-spark, and Spark at
# PREFIX/spark, which also loads the JARs in the folder JARS.
set -eu
python3 -m venv "$2"
"$2/bin/pip" install --quiet "pyspark==$3" "$1"
ln -s "$("$2/bin/python" -c 'import pyspark; print(pyspark.__path__[0])')" "$2/spark"

# With another version, the connector would fail only at the first read.
hadoop=$(basename "$2"/spark/jars/hadoop-client-api-*.jar .jar)
hadoop=${hadoop##*-}
if [ ! -f "$4/hadoop-aws-$hadoop.jar" ]; then
  echo "Spark $3 has Hadoop $hadoop. Give hadoop-aws that version in docker/pom.xml." >&2
  exit 1
fi
ln -s "$4"/*.jar "$2/spark/jars/"

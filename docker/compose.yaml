# A master and two workers that share /data. To try it:
#   docker compose -f docker/compose.yaml up -d --build
#   docker compose -f docker/compose.yaml exec master python -m line_spark.demo /data
#   docker compose -f docker/compose.yaml exec master spark-submit --master spark://master:7077 \
#     /opt/line-spark/share/line-spark/jobs/train_line.py --edges /data/edges.parquet --output /data/store
x-node: &node
  image: line-spark
  volumes: ["data:/data"]

services:
  master:
    <<: *node
    build: { context: .., dockerfile: docker/Dockerfile }
    command: spark-class org.apache.spark.deploy.master.Master --host master
    ports: ["127.0.0.1:8080:8080"]
  worker:
    <<: *node
    command: spark-class org.apache.spark.deploy.worker.Worker spark://master:7077 --cores 2 --work-dir /opt/work
    depends_on: [master]
    deploy: { replicas: 2 }

volumes:
  data:

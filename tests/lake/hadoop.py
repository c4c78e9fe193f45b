"""HDFS and YARN on loopback, from the daemons in Hadoop's mini cluster JAR."""

import contextlib
import os
import re
import socket
from dataclasses import dataclass
from pathlib import Path

from benchmarks.s3_requests import is_listening
from tests.cluster.conftest import wait_for
from tests.helpers import run
from tests.lake.conftest import TOOLS

_ADDRESSES = [
    *(f"dfs.namenode.{each}-address" for each in ("rpc", "http")),
    *(f"dfs.datanode.{each}address" for each in ("", "ipc.", "http.")),
    *(
        f"yarn.resourcemanager.{each}address"
        for each in ("", "scheduler.", "resource-tracker.", "admin.", "webapp.")
    ),
    *(f"yarn.nodemanager.{each}address" for each in ("", "localizer.", "webapp.")),
]
_LOGGING = """\
log4j.rootLogger=INFO,console
log4j.appender.console=org.apache.log4j.ConsoleAppender
log4j.appender.console.layout=org.apache.log4j.SimpleLayout
"""


@dataclass(frozen=True)
class Hadoop:
    folder: Path
    hdfs: str

    @property
    def env(self):
        return {"HADOOP_CONF_DIR": str(self.folder / "conf")}

    def java(self, main):
        path = f"{self.folder}/conf:{self.folder}:{TOOLS}/jars/yarn/*"
        options = [
            "-Xmx512m",
            "-XX:TieredStopAtLevel=1",
            "--add-opens=java.base/java.lang=ALL-UNNAMED",
        ]
        return ["java", *options, "-cp", path, f"org.apache.hadoop.{main}"]

    def attempts(self):
        """Of all applications. An attempt's first container is its driver's."""
        return len(list(self.folder.glob("logs/application_*/container_*_000001")))


def start_hadoop(serve, folder):
    ports = _free_ports(len(_ADDRESSES))
    addresses = {name: f"127.0.0.1:{port}" for name, port in zip(_ADDRESSES, ports, strict=True)}
    hadoop = Hadoop(folder, f"hdfs://{addresses['dfs.namenode.rpc-address']}")
    queue = "yarn.scheduler.capacity"
    settings = addresses | {
        "fs.defaultFS": hadoop.hdfs,
        "hadoop.tmp.dir": folder / "data",
        "dfs.replication": 1,
        "dfs.datanode.hostname": "127.0.0.1",
        "yarn.resourcemanager.hostname": "127.0.0.1",
        "yarn.nodemanager.hostname": "127.0.0.1",
        "yarn.nodemanager.log-dirs": folder / "logs",
        "yarn.nodemanager.pmem-check-enabled": "true",
        "yarn.nodemanager.vmem-check-enabled": "false",  # a JVM's addresses nearly fill that limit
        "yarn.nodemanager.resource.memory.enforced": "false",  # which would leave it to cgroups
        "yarn.nodemanager.container-monitor.interval-ms": 500,
        "yarn.nodemanager.disk-health-checker.max-disk-utilization-per-disk-percentage": 100,
        f"{queue}.root.queues": "default",
        f"{queue}.root.default.capacity": 100,
        f"{queue}.maximum-am-resource-percent": 1,
    }
    properties = "".join(
        f"<property><name>{name}</name><value>{value}</value></property>\n"
        for name, value in settings.items()
    )
    (folder / "conf").mkdir(parents=True)
    for name in ("core-site", "hdfs-site", "yarn-site", "capacity-scheduler"):
        (folder / f"conf/{name}.xml").write_text(f"<configuration>\n{properties}</configuration>")
    (folder / "log4j.properties").write_text(_LOGGING)

    name_node = hadoop.java("hdfs.server.namenode.NameNode")
    run(*name_node, "-format")
    serve(*name_node)
    serve(*hadoop.java("yarn.server.resourcemanager.ResourceManager"))
    serve(*hadoop.java("hdfs.server.datanode.DataNode"))
    home = os.environ.get("JAVA_HOME") or _java_home()  # YARN starts each container from it
    serve(*hadoop.java("yarn.server.nodemanager.NodeManager"), env={"JAVA_HOME": home})
    wait_for(lambda: all(map(is_listening, ports)))
    report = *hadoop.java("hdfs.tools.DFSAdmin"), "-report", "-live"
    wait_for(lambda: "Live datanodes (1)" in run(*report))
    return hadoop


def _free_ports(count):
    """All are held at once, so that none comes twice."""
    with contextlib.ExitStack() as held:
        sockets = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in sockets]


def _java_home():
    return re.search(r"java\.home = (.*)", run("java", "-XshowSettings:properties", "-version"))[1]

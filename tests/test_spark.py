"""The shuffle, the task runner, and what Spark and the log are told."""

import logging
import threading
import time
from dataclasses import replace

import numpy as np
import pytest
from pyspark.sql import functions as F

from line_spark.demo import planted
from line_spark.log import log
from line_spark.spark import progress, shuffle
from line_spark.spark.resources import Resources
from line_spark.spark.shuffle import Arrivals, Envelope, Message, Shuffle, routes_to
from tests.helpers import fit


def send_numbers(sender, size):
    for receiver in (2, 0, 2):
        yield Message(receiver, np.arange(size) + sender, key=receiver)


def relay(receiver, inbox):
    yield Message(0, [int(each.sum()) for each in inbox.records(receiver)])


@pytest.mark.parametrize("threads", [1, 2])
def test_messages_arrive_whole_and_in_the_senders_order(tasks, threads):
    size = 50_000  # many pieces
    relayed = Shuffle(4, relay, Shuffle(3, send_numbers, size))
    received = replace(tasks, threads=threads).map(
        "test", 2, lambda _, inbox: inbox.records(), relayed
    )
    a, b, c = (size * (size - 1) // 2 + sender * size for sender in range(3))
    assert received == [[[a, b, c], [], [a, a, b, b, c, c], []], []]


@pytest.mark.parametrize("in_memory", [1, 2**28], ids=["spilled", "in memory"])
def test_pieces_may_arrive_in_any_order(monkeypatch, in_memory):
    monkeypatch.setattr(shuffle, "_INBOX_BYTES_IN_MEMORY", in_memory)
    envelope = Envelope(0, np.arange(3), piece_bytes=7)
    batches = [
        batch for sender in (1, 0) for batch in envelope.rows(sender, send_numbers(sender, 2000))
    ]
    arrivals = Arrivals(batch[::-1] for batch in reversed(batches))
    first, second = arrivals.inboxes[0][0].records(0)
    np.testing.assert_array_equal([first, second], [np.arange(2000), np.arange(2000) + 1])
    arrivals.close()


def test_each_route_leads_to_a_task_of_its_own(spark):
    routes = spark.createDataFrame([(int(route),) for route in routes_to(9)], "route int")
    reached = routes.select(F.pmod(F.hash("route"), F.lit(9))).collect()
    assert [row[0] for row in reached] == [*range(9)]


def test_a_task_with_several_cores_works_on_several_partitions(tasks):
    def started_and_ended(_):
        started = time.monotonic()
        time.sleep(0.3)
        return started, time.monotonic(), threading.get_native_id()

    one_slot = replace(tasks, threads=3, resources=Resources(True, 1, 3, 2**40))
    starts, ends, threads = zip(*one_slot.map("test", 3, started_and_ended), strict=True)
    assert (max(starts) < min(ends), len(set(threads))) == (True, 3)
    cluster = Resources(False, 64, 8, 16 * 2**30)
    assert (cluster.partitions_at_once(None), cluster.partitions_at_once(3 * 2**30)) == (8, 3)


def test_every_job_has_a_description_and_the_users_is_put_back(spark, tmp_path):
    context, edges = spark.sparkContext, tmp_path / "edges.parquet"
    planted(100, 300, 2).to_parquet(edges)
    context.setJobGroup("described", "the user's own")
    try:
        fit(spark, None, tmp_path / "store", edges=edges, rounds=2, shards=2)
        assert context.getLocalProperty("spark.job.description") == "the user's own"
    finally:
        for name in ("spark.jobGroup.id", "spark.job.description"):
            context.setLocalProperty(name, None)
    status = context._jsc.sc().statusStore()
    jobs = [status.job(job) for job in context.statusTracker().getJobIdsForGroup("described")]
    descriptions = {job.description().get() for job in jobs}
    assert {"sum repeated pairs", "densify", "order 2, round 2/2: train"} <= descriptions
    assert "the user's own" not in descriptions


def test_a_long_job_keeps_the_log_alive(tasks, monkeypatch):
    lines = []
    handler = logging.Handler()
    handler.emit = lambda record: lines.append(record.getMessage())
    monkeypatch.setattr(log, "handlers", [handler])
    monkeypatch.setattr(progress, "_LONGEST_SILENCE", 0.5)
    log.setLevel(logging.INFO)
    tasks.labelled("order 2, round 3/8").map("train", 1, lambda _: time.sleep(2.5))
    assert any("(order 2, round 3/8: train)" in line and "0 of 1 tasks" in line for line in lines)

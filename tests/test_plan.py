import itertools

import pytest

from line_spark.errors import InputError
from line_spark.spark.resources import Resources
from line_spark.spark.storage import measure_storage
from tests.helpers import plan_for

CLUSTER = Resources(False, 64, 8, 32 * 2**30)


def test_the_storage_decides_between_one_executor_and_many():
    slow, fast = (plan_for(10**7, resources=CLUSTER, storage=rate) for rate in (2**24, 2**32))
    assert (slow.shards, fast.shards) == (1, 8)
    alone = plan_for(10**7, resources=CLUSTER, shards=1)
    assert fast.duration.total < alone.duration.total


def test_a_small_job_takes_one_executor_without_measuring():
    assert plan_for(50_000, resources=CLUSTER).shards == 1


def test_measuring_the_storage_leaves_no_file(tasks):
    assert 2**20 < measure_storage(tasks) < 2**37
    assert not tasks.folder.files()


def test_a_refresh_gets_the_rounds_that_its_changes_need():
    rounds = [
        plan_for(10**6, shards=32, restarted=count).rounds for count in (1000, 500_000, 10**6, None)
    ]
    assert rounds == [2, 6, 16, 16]


@pytest.mark.parametrize("raw", [{"link_vectors": True}, {"smooth": "off"}])
def test_shards_agree_more_closely_when_raw_rows_are_published(raw):
    plans = plan_for(10**5, shards=8), plan_for(10**5, shards=8, **raw)
    found = [(plan.rounds, plan.by_locality, plan.global_negatives) for plan in plans]
    assert found == [(10, True, False), (36, False, True)]


def test_a_tasks_memory_falls_as_shards_are_added():
    plans = [plan_for(10**8, shards=count, task_memory="1T") for count in (1, 8, 64, 512)]
    needs = [plan.cost.task_bytes for plan in plans]
    assert all(more > 1.5 * less for more, less in itertools.pairwise(needs))


def test_files_and_requests_follow_the_shards_and_not_the_graph():
    def requests_a_round(vertices):
        one, two = (plan_for(vertices, shards=16, rounds=n, task_memory="1T") for n in (1, 2))
        return two.cost.requests - one.cost.requests

    assert requests_a_round(10**8) == requests_a_round(10**9)


def test_a_dense_graphs_deltas_are_merged_in_blocks_that_fit():
    cluster = Resources(False, 64, 1, 2 * 2**30)
    plan = plan_for(500_000, degree=1000, resources=cluster, shards=64)
    assert 64 * 500_000 * 129 / plan.blocks < cluster.memory / 3


def test_a_short_run_gets_few_of_many_cores():
    machine = Resources(True, 64, 1, 2**38)
    plans = [plan_for(10**6, resources=machine, samples=samples) for samples in ("10M", "10B")]
    assert [plan.threads for plan in plans] == [9, 64]


def test_the_planner_fits_memory_or_names_the_way_out():
    large = {"degree": 40, "resources": Resources(False, 512, 8, 16 * 2**30), "storage": 2**30}
    plan = plan_for(10**8, **large)
    assert plan.cost.task_bytes <= 16 * 2**30
    assert (plan.threads, plan.shards % 64, plan.global_negatives) == (8, 0, False)
    with pytest.raises(InputError, match=r"Use --shards \d+ or more"):
        plan_for(10**8, shards=2, **large)
    with pytest.raises(InputError, match="--task-memory"):
        plan_for(10**8, task_memory="256M", **large)

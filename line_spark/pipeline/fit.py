"""Training and finishing each order of a prepared graph."""

from line_spark.config import Settings
from line_spark.pipeline.prepare import Prepared
from line_spark.pipeline.progress import Stopwatch, logged
from line_spark.postprocess.diagnostics import survey
from line_spark.postprocess.smooth import Half, align, choose_space, finish
from line_spark.preprocess.pagerank import pagerank
from line_spark.spark.tasks import Crew
from line_spark.store.lease import Run
from line_spark.store.transform import Space
from line_spark.train import checkpoint, warm_start
from line_spark.train.context import Training
from line_spark.train.model import Model, Start
from line_spark.train.plan import one_copy_pays
from line_spark.train.rounds import run_rounds
from line_spark.train.shards import Objective, build_shards


def train_order(
    crew: Crew, run: Run, job: Prepared, settings: Settings, order: int, watch: Stopwatch
) -> Model:
    plan, diff, passing = job.plan, job.diff, crew.within(f"graph/order-{order}")
    start, state = (
        Start(job.given.layout, order, settings.dim, settings.seed),
        checkpoint.load(run, order),
    )
    if state and state.rounds == plan.rounds:
        return Model(start, state)
    ranks = None
    if order == 2 and settings.prestige == "pagerank":
        with watch("pagerank"):
            ranks = pagerank(passing, job.trained)
    with watch("shard"):
        objective = Objective(job.trained, order, settings, ranks, diff.vertices if diff else None)
        shards = build_shards(passing, objective, plan)
    given = None
    if diff and not state:
        with watch("inherit"):
            given = warm_start.inherit(passing, job.given, diff, start)
    one_copy = one_copy_pays(job.census.vertices, len(shards), sum(each.shared for each in shards))
    training = Training(
        shards, start, given, plan, settings, job.learning_rate, job.generation, one_copy
    )
    later_rounds = plan.rounds * (max(settings.orders) - order)
    with watch("train"):
        states = run_rounds(crew.within("rounds"), training, state)
        for state in logged(states, order, plan, state.rounds if state else 0, later_rounds):  # noqa: B020
            checkpoint.save(run, order, state)
    passing.folder.delete()
    assert state
    return Model(start, state)


def finish_order(crew: Crew, job: Prepared, settings: Settings, model: Model) -> Half:
    order, diff, before = model.start.order, job.diff, None
    if diff:
        before = Space.from_json(diff.parent.space_file.read_json()[str(order)])
    seen = survey(crew, job.given, job.without_held_out, model)
    half = finish(crew, Half(job.given, model, seen, choose_space(settings, order, seen, before)))
    first = settings.orders.index(order) * settings.dim
    return align(crew, half, diff, slice(first, first + settings.dim)) if diff else half

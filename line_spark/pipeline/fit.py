"""Training and finishing each order of a prepared graph."""

from line_spark.exchange.tasks import Crew
from line_spark.graph.pagerank import pagerank
from line_spark.pipeline import checkpoints
from line_spark.pipeline.prepare import Prepared
from line_spark.pipeline.progress import Stopwatch, logged
from line_spark.settings import Settings
from line_spark.store.lease import Run
from line_spark.store.space import Space
from line_spark.training import refresh
from line_spark.training.course import Training
from line_spark.training.model import Model, Start
from line_spark.training.plan import one_copy_pays
from line_spark.training.rounds import run_rounds
from line_spark.training.shards import Objective, build_shards
from line_spark.vectors.finish import Half, align, choose_space, finish
from line_spark.vectors.survey import survey


def train_order(
    crew: Crew, run: Run, job: Prepared, settings: Settings, order: int, watch: Stopwatch
) -> Model:
    plan, diff, passing = job.plan, job.diff, crew.within(f"graph/order-{order}")
    start, state = (
        Start(job.given.layout, order, settings.dim, settings.seed),
        checkpoints.load(run, order),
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
            given = refresh.inherit(passing, job.given, diff, start)
    one_copy = one_copy_pays(job.census.vertices, len(shards), sum(each.shared for each in shards))
    training = Training(
        shards, start, given, plan, settings, job.learning_rate, job.generation, one_copy
    )
    later_rounds = plan.rounds * (max(settings.orders) - order)
    with watch("train"):
        states = run_rounds(crew.within("rounds"), training, state)
        for state in logged(states, order, plan, state.rounds if state else 0, later_rounds):  # noqa: B020
            checkpoints.save(run, order, state)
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

"""LINE among Spark ML's stages."""

import shutil
from datetime import date, datetime, timedelta, timezone

import pandas as pd
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.classification import LogisticRegression
from pyspark.ml.clustering import KMeans
from pyspark.ml.evaluation import MulticlassClassificationEvaluator
from pyspark.ml.tuning import CrossValidator, CrossValidatorModel, ParamGridBuilder

from line_spark import LINE, Embeddings, LINEModel, pipeline
from line_spark.demo import planted
from line_spark.errors import InputError
from line_spark.store.catalog import Store


@pytest.fixture
def people(spark):
    return spark.createDataFrame([("jazz-3",), ("nobody",), (None,)], "id string")


def test_the_estimator_in_a_pipeline(spark, tmp_path):
    edges = spark.createDataFrame(planted(120, 900, 3).set_axis(["user", "item"], axis=1))
    before = sorted(spark.sql("SET").collect())
    LINE(dim=16, srcCol="user").setDstCol("item").setOrder(2).save(str(tmp_path / "estimator"))
    Pipeline(stages=[LINE.load(str(tmp_path / "estimator"))]).fit(edges).save(
        str(tmp_path / "model")
    )
    pipeline = PipelineModel.load(str(tmp_path / "model"))
    model = pipeline.stages[0]
    rows = pipeline.transform(spark.createDataFrame([(3, 999)], "user int, item int")).collect()
    assert rows[0].user_vector == model.vectors.where("id = 3").first().vector
    assert rows[0].item_vector is None
    assert {id_ % 3 for id_, _ in model.similar(3, 5)} == {0}
    assert [
        row.id
        for row in model.infer(spark.createDataFrame([(500, 3)], "user int, item int")).collect()
    ] == [500]
    assert sorted(spark.sql("SET").collect()) == before
    pipeline.write().overwrite().save(str(tmp_path / "model"))
    assert PipelineModel.load(str(tmp_path / "model")).stages[0].vectors.count() == 120
    model.save(str(tmp_path / "alone"))
    with pytest.raises(InputError, match="cannot be saved there"):
        LINEModel.load(str(tmp_path / "alone")).write().overwrite().save(f"file://{tmp_path}")


def test_a_cross_validator_tunes_line_before_a_classifier(spark, tmp_path, monkeypatch):
    trained, train_model = [], pipeline.train_model
    monkeypatch.setattr(pipeline, "train_model", lambda *a: trained.append(a) or train_model(*a))
    accounts = spark.createDataFrame([(id_, id_ % 4) for id_ in range(120)], "id int, label int")
    line = LINE(edges=planted(120, 900, 4), order=2, output=tmp_path / "store")
    tuned = CrossValidator(
        estimator=Pipeline(stages=[line, LogisticRegression(maxIter=5)]),
        estimatorParamMaps=ParamGridBuilder().addGrid(line.dim, [1, 8]).build(),
        evaluator=MulticlassClassificationEvaluator(metricName="accuracy"),
        numFolds=2,
        seed=1,
    ).fit(accounts.coalesce(1))
    assert tuned.avgMetrics[0] < 0.6 < 0.9 < tuned.avgMetrics[1]
    assert len(trained) == 3, "once for each setting, and the final fit"
    (only,) = Store.at(tmp_path / "store").versions()
    assert (only.manifest.parent, only.settings.dim) == (None, 8)
    tuned.save(str(tmp_path / "saved"))
    loaded = CrossValidatorModel.load(str(tmp_path / "saved"))
    assert loaded.transform(accounts).where("prediction = label").count() > 110
    assert Embeddings.open(tmp_path / "saved").vectors.shape == (120, 8)
    with pytest.raises(InputError, match="edges was a table in memory"):
        loaded.getEstimator().fit(accounts)


def test_a_trial_sees_that_its_graph_has_changed(spark, tmp_path):
    line = LINE(
        edges=tmp_path / "edges.parquet", dim=4, order=2, samples="10K", output=tmp_path / "s"
    )
    for vertices in (40, 60):
        planted(vertices, 300, 2).to_parquet(tmp_path / "edges.parquet")
        [model] = line.fit(None, [{line.seed: 2}])
        assert (model.trained.manifest.vertices, model.trained.manifest.parent) == (vertices, None)
    assert not (tmp_path / "s").exists()


def test_kmeans_takes_the_vectors(spark, clubs):
    kmeans = KMeans(k=8, featuresCol="vector", maxIter=1, initMode="random")
    assert len(kmeans.fit(LINEModel.open(clubs / "store").vectors).clusterCenters()[0]) == 32


def test_unknown_ids(clubs, people):
    def found(**params):
        rows = LINEModel.open(clubs / "store", **params).transform(people).collect()
        return {row.id: row.vector and list(row.vector) for row in rows}

    jazz = {"jazz-3": LINEModel.open(clubs / "store").to_pandas().loc["jazz-3"].tolist()}
    assert found() == jazz | {"nobody": None, None: None}
    assert found(vectorType="mllib", handleInvalid="null") == found()
    assert found(vectorType="mllib", handleInvalid="keep")["nobody"] == [0] * 32
    assert found(handleInvalid="skip") == jazz
    with pytest.raises(Exception, match=r"The id (nobody|null) in 'id' has no vector"):
        found(vectorType="mllib")


@pytest.fixture
def nights(clubs, tmp_path):
    """A store of versions as of the 1st to the 5th of March. Each lacks one more of the jazz club.

    The first is in another space, and the fourth was rejected.
    """
    store = Store.at(tmp_path / "store")
    for day in range(1, 6):
        folder = shutil.copytree(clubs / "store/v1", tmp_path / f"store/day{day}")
        for file in folder.glob("*/*.parquet"):
            gone = [f"jazz-{number}" for number in range(1, day + 1)]
            pq.write_table(pq.read_table(file).filter(~pc.field("id").isin(gone)), file)
        time = f"2026-03-0{day}T00:00:00.000000+00:00"
        changes = {1: {"space_id": "old"}, 4: {"status": "rejected"}}.get(day, {})
        changes |= {"as_of": time, "created": time, "forgotten": day}
        store.version(f"day{day}").amend(version=f"day{day}", **changes)
    (tmp_path / "store/LATEST").write_text("day5")
    return tmp_path / "store"


@pytest.mark.parametrize("most_broadcast", [0, 100])
def test_each_row_gets_the_version_of_its_time(spark, nights, monkeypatch, most_broadcast):
    monkeypatch.setattr("line_spark.ml.look_up._MOST_BROADCAST", most_broadcast)
    third = datetime(2026, 3, 3, tzinfo=timezone.utc)
    times = [third + timedelta(days) for days in (-9, -1e-9, 0, 1.5, 2, 400)]
    rows = [(at, time, f"jazz-{id_}") for at, time in enumerate(times) for id_ in range(1, 7)]
    rows = spark.createDataFrame(rows, "at int, time timestamp, id string")
    model = LINEModel.open(nights, asOfCol="time", handleInvalid="skip")
    known = model.transform(rows).groupBy("at").count().collect()
    assert dict(known) == {1: 4, 2: 3, 3: 3, 4: 1, 5: 1}


def test_times_that_have_no_usable_version(spark, nights, tmp_path):
    model = LINEModel.open(nights, asOfCol="time")
    for time, message in [
        (date(2026, 3, 1), "'day1'.* another space"),
        ("yesterday", "1 rows have no time in 'time'"),
        (1772409600, "asOfCol must hold timestamps"),
    ]:
        with pytest.raises(InputError, match=message):
            model.transform(pd.DataFrame({"id": ["jazz-3"], "time": [time]}))
    early = pd.DataFrame({"id": ["jazz-9"], "time": ["2020-01-01"]})
    assert model.transform(early).first().vector is None


def test_a_saved_model_keeps_its_stores_history(spark, nights, tmp_path):
    LINEModel.open(nights, asOfCol="time").save(tmp_path / "saved")
    rows = pd.DataFrame({"id": ["jazz-3"], "time": ["2026-03-02T12:00"]})
    assert len(LINEModel.load(tmp_path / "saved").transform(rows).first().vector) == 32

"""MLPClassifier and its model."""

import json
import shutil
from pathlib import Path

import gradwire as gw
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import safetensors.numpy
from gradwire.spark import MLPClassificationModel, MLPClassifier
from gradwire.spark._frames import partitions_of
from pyspark.errors import PythonException
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.evaluation import MulticlassClassificationEvaluator
from pyspark.ml.feature import StringIndexer, VectorAssembler
from pyspark.ml.functions import array_to_vector
from pyspark.ml.linalg import Vectors
from pyspark.ml.tuning import CrossValidator, CrossValidatorModel, ParamGridBuilder, TrainValidationSplit
from pyspark.sql import functions
from sklearn import datasets, neural_network

FORMAT_1 = Path(__file__).parents[1] / "compat/0.1/files/spark-model-v1"

digits = datasets.load_digits()
order = np.random.default_rng(0).permutation(len(digits.target))
X, X_TEST = np.split(digits.data[order] / 16, [1400])
Y, Y_TEST = np.split(digits.target[order], [1400])


def frame_of(spark, partitions, schema=("features", "label")):
    """With exactly these partitions, each a list of rows."""
    rows = spark.sparkContext.parallelize(partitions, len(partitions)).flatMap(iter)
    if not isinstance(schema, str):
        schema = spark.createDataFrame([next(filter(None, partitions))[0]], list(schema)).schema
    return spark.createDataFrame(rows, schema)


def rows_of(x, y, kind=Vectors.dense):
    return [(kind(features), int(label)) for features, label in zip(x, y, strict=True)]


def sparse(features, width=64):
    return Vectors.sparse(width, features.nonzero()[0], features[features != 0])


def weights_of(model, folder):
    model.write().overwrite().save(str(folder))
    return safetensors.numpy.load_file(folder / "model.safetensors")


def logits_by_numpy(weights, x):
    hidden = np.maximum(x @ weights["0.weight"].T + weights["0.bias"], 0)
    return hidden @ weights["2.weight"].T + weights["2.bias"]


def accuracy_of(model, kind=Vectors.dense):
    return np.mean([model.predict(kind(x)) for x in X_TEST] == Y_TEST)


@pytest.fixture(scope="module")
def yardstick():
    """The accuracy of scikit-learn's perceptron, less an allowance for luck."""
    theirs = neural_network.MLPClassifier([128], max_iter=500, tol=1e-2, random_state=0).fit(X, Y)
    accuracy = theirs.score(X_TEST, Y_TEST)
    assert accuracy > 0.94
    return accuracy - 0.02


@pytest.fixture
def evaluator(spark):
    return MulticlassClassificationEvaluator(metricName="accuracy")


@pytest.fixture(scope="module")
def model(spark):
    rows = rows_of(X, Y)
    return MLPClassifier(epochs=30).fit(frame_of(spark, [rows[:700], rows[700:]]))


def test_a_grid_search_over_a_parquet_file_keeps_both_executors_busy(
    spark, history, evaluator, yardstick, tmp_path
):
    for name, x, y in ("train", X, Y), ("test", X_TEST, Y_TEST):
        pq.write_table(pa.table({"pixels": list(x), "label": y}), tmp_path / f"{name}.parquet")
    train, test = (
        spark.read.parquet(str(tmp_path / f"{name}.parquet")).withColumn(
            "features", array_to_vector("pixels")
        )
        for name in ("train", "test")
    )
    estimator = MLPClassifier(epochs=30)
    grid = ParamGridBuilder().addGrid(estimator.learningRate, [1e-6, 1e-2, 1e-5]).build()
    search = TrainValidationSplit(
        estimator=estimator, estimatorParamMaps=grid, evaluator=evaluator, collectSubModels=True, seed=1
    ).fit(train)

    assert history.barrier_stages() == [["0", "1"]] * 4
    for each in [*search.subModels, search.bestModel]:
        first, second = each.summary.rowsPerWorker
        assert 0.8 < first / second < 1.25
    assert sum(search.bestModel.summary.rowsPerWorker) == len(X)
    assert search.bestModel.getLearningRate() == 1e-2
    assert evaluator.evaluate(search.transform(test)) > yardstick


def test_transform_computes_what_numpy_does_from_the_saved_weights(spark, model, tmp_path):
    rows = [(sparse(x) if id_ % 3 else Vectors.dense(x), id_) for id_, x in enumerate(X_TEST)]
    result = model.transform(frame_of(spark, [rows[:300], [], rows[300:]], ["features", "id"]))
    assert result.columns == ["features", "id", "rawPrediction", "probability", "prediction"]
    assert result._jdf.queryExecution().executedPlan().toString().count("ArrowEvalPython") == 1
    _, ids, raw, probability, prediction = zip(*result.collect(), strict=True)
    logits = logits_by_numpy(weights_of(model, tmp_path), X_TEST)
    assert ids == tuple(range(len(X_TEST)))
    np.testing.assert_allclose(raw, logits, atol=1e-4)
    np.testing.assert_allclose(probability, np.exp(logits) / np.exp(logits).sum(1, keepdims=True), atol=1e-5)
    np.testing.assert_array_equal(prediction, logits.argmax(1))
    np.testing.assert_allclose(model.predictRaw(rows[1][0]), raw[1], atol=1e-4)
    np.testing.assert_allclose(model.predictProbability(rows[1][0]), probability[1], atol=1e-5)


def test_thresholds_and_unwanted_columns(spark, model):
    changed = model.copy(
        {model.thresholds: [1] * 9 + [0], model.probabilityCol: "", model.rawPredictionCol: ""}
    )
    result = changed.transform(frame_of(spark, [rows_of(X[:20], Y[:20], np.ndarray.tolist)]))
    assert result.columns == ["features", "label", "prediction"]
    assert {row.prediction for row in result.collect()} == {9}
    with pytest.raises(gw.InvalidArgument, match="for each of 10 classes"):
        changed.setThresholds([1, 1]).transform(result.drop("prediction"))


@pytest.mark.parametrize(
    ("cuts", "workers"), [([690], 2), ([0], 2), ([0, 30, 30, 900, 1400], 2), ([5, 5], 3)], ids=str
)
def test_partitions_sorted_by_label_and_uneven_need_no_shuffle(spark, history, yardstick, cuts, workers):
    by_label = np.argsort(Y, kind="stable")
    frame = frame_of(spark, [rows_of(X[part], Y[part]) for part in np.split(by_label, cuts)])
    kept = spark.sparkContext._jsc.getPersistentRDDs().size()
    model = MLPClassifier(epochs=30, numWorkers=workers).fit(frame)
    assert history.shuffled_bytes() == 0
    assert history.collected_bytes() < X.size * 4 / 2
    assert spark.sparkContext._jsc.getPersistentRDDs().size() == kept
    assert sum(model.summary.rowsPerWorker) == len(X)
    assert max(model.summary.rowsPerWorker) < 1.1 * len(X) / workers
    assert accuracy_of(model) > yardstick


def test_unions_and_coalesced_frames_which_a_barrier_stage_refuses(spark):
    half = frame_of(spark, [rows_of(X[:50], Y[:50])])
    for frame in half.union(half), half.repartition(6).coalesce(2):
        assert frame.rdd.getNumPartitions() == 2
        assert sum(MLPClassifier(epochs=1).fit(frame).summary.rowsPerWorker) == frame.count()


def test_rows_that_python_computes_are_made_before_the_barrier_stage(spark):
    numbers = spark.range(0, 4, 1, 2)
    frames = {
        "native": numbers,
        "rdd": frame_of(spark, [[(1,)], [(2,)]], "id long"),
        "udf": numbers.select(functions.udf(lambda number: number, "long")("id")),
        "arrow": numbers.mapInArrow(lambda batches: batches, "id long"),
        "pandas": numbers.mapInPandas(lambda batches: batches, "id long"),
    }
    for name, frame in frames.items():
        with partitions_of(frame, 2) as partitions:
            assert (b"LocalCheckpointRDD" in partitions.toDebugString()) == (name != "native"), name


def test_arrays_and_vectors_of_either_kind_train_the_same_model(spark, tmp_path):
    x = np.pad(X[:600], [(0, 0), (0, 100)])  # so that sparse rows stay sparse

    def weights(kinds):
        rows = [(kinds[n % len(kinds)](x[n]), int(Y[n])) for n in range(len(x))]
        return weights_of(MLPClassifier(epochs=2).fit(frame_of(spark, [rows[:100], rows[100:]])), tmp_path)

    def as_sparse(row):
        return sparse(row, 164)

    expected = weights([np.ndarray.tolist])
    for kinds in [Vectors.dense] + [as_sparse] * 9, [Vectors.dense] * 9 + [as_sparse]:
        for name, values in weights(kinds).items():
            np.testing.assert_array_equal(values, expected[name])


def test_weights_decide_between_contradicting_rows(spark):
    heavy, light, void = ([1.0], 0, 3e-30), ([1.0], 1, 1e-30), ([1.0], 1, 0.0)
    frame = frame_of(spark, [[heavy] * 100 + [light] * 100, [void] * 200], ["features", "label", "w"])
    estimator = MLPClassifier(weightCol="w", hiddenLayers=[], epochs=100, learningRate=0.05, weightDecay=0)
    np.testing.assert_allclose(estimator.fit(frame).predictProbability([1.0]), [0.75, 0.25], atol=0.02)


def test_more_workers_than_rows(spark):
    model = MLPClassifier(numWorkers=3, epochs=50).fit(spark.sql("select array(1, 2) features, true label"))
    assert (model.numFeatures, model.numClasses, model.predict([1, 2])) == (2, 2, 1)


def test_a_pipeline_in_a_parallel_cross_validation_saves_and_loads(spark, evaluator, tmp_path):
    iris = datasets.load_iris()
    rows = [(*map(float, x), str(iris.target_names[y])) for x, y in zip(iris.data, iris.target, strict=True)]
    frame = frame_of(spark, [rows[:75], rows[75:]], [*"abcd", "species"])
    estimator = MLPClassifier(hiddenLayers=[16], batchSize=16, learningRate=0.02)
    indexer = StringIndexer(inputCol="species", outputCol="label")
    pipeline = Pipeline(
        stages=[VectorAssembler(inputCols=[*"abcd"], outputCol="features"), indexer, estimator]
    )
    pipeline.save(str(tmp_path / "pipeline"))
    assert Pipeline.load(str(tmp_path / "pipeline")).getStages()[2].getHiddenLayers() == [16]

    grid = ParamGridBuilder().addGrid(estimator.epochs, [1, 2, 60]).build()
    search = CrossValidator(
        estimator=pipeline, estimatorParamMaps=grid, evaluator=evaluator, numFolds=2, parallelism=3, seed=1
    ).fit(frame)
    assert search.avgMetrics[2] > 0.9
    search.save((tmp_path / "search").as_uri())
    loaded = CrossValidatorModel.load((tmp_path / "search").as_uri())
    assert isinstance(loaded.bestModel, PipelineModel)
    assert loaded.bestModel.stages[2].getEpochs() == 60
    assert loaded.transform(frame).collect() == search.transform(frame).collect()


def test_a_saved_model_is_not_overwritten_unasked(model, tmp_path):
    folder = tmp_path / "a b%20c"
    before = weights_of(model, folder)
    with pytest.raises(Exception, match="already exists"):
        MLPClassificationModel.load(str(FORMAT_1)).save(str(folder))
    after = weights_of(MLPClassificationModel.load(str(folder)), tmp_path / "again")
    assert all((before[name] == after[name]).all() for name in before)


def test_the_first_format_stays_readable(spark):
    model = MLPClassificationModel.load(str(FORMAT_1))
    assert (model.getFeaturesCol(), model.getHiddenLayers(), model.summary) == ("point", [8], None)
    assert [model.predict(point) for point in ([0, 0], [0, 1], [1, 0], [1, 1])] == [0, 1, 1, 0]


def test_damaged_and_newer_folders_are_explained(spark, tmp_path):
    folder = shutil.copytree(FORMAT_1, tmp_path / "model")
    weights, metadata = folder / "model.safetensors", folder / "metadata/part-00000"
    weights.write_bytes(weights.read_bytes()[:-4])
    with pytest.raises(gw.IoError, match=str(weights)):
        MLPClassificationModel.load(str(folder))
    weights.unlink()
    with pytest.raises(gw.IoError, match="not saved whole"):
        MLPClassificationModel.load(str(folder))
    metadata.write_text(json.dumps(json.loads(metadata.read_text()) | {"formatVersion": 2}))
    with pytest.raises(gw.IoError, match="has the format 2"):
        MLPClassificationModel.load(str(folder))


GOOD = ([1.0, 2.0], 1.0, 1.0)


@pytest.mark.parametrize(
    ("partition", "message"),
    [
        ([GOOD, (None, 0.0, 1.0)], "'x' has a null"),
        ([([1.0, None], 0.0, 1.0)], "'x' has an element that is null"),
        ([([1.0, np.nan], 0.0, 1.0)], "'x' has an element that is null, NaN"),
        ([([1.0, 1e300], 0.0, 1.0)], "too large for float32"),
        ([GOOD, ([1.0], 0.0, 1.0)], "'x' has rows of 1 and of 2 features"),
        ([([1.0, 2.0, 3.0], 0.0, 1.0)], "'x' has rows of 2 and of 3 features"),
        ([([1.0, 2.0], None, 1.0)], "'y' has the label null"),
        ([([1.0, 2.0], -1.0, 1.0)], "'y' has the label -1"),
        ([([1.0, 2.0], 0.5, 1.0)], "'y' has the label 0.5"),
        ([([1.0, 2.0], 1e9, 1.0)], "whole numbers from 0 to 65535"),
        ([([1.0, 2.0], 0.0, -2.0)], "'w' has the weight -2"),
    ],
)
def test_bad_rows_are_named(spark, partition, message):
    frame = frame_of(spark, [[GOOD], partition], "x array<double>, y double, w double")
    with pytest.raises(gw.InvalidArgument, match=message):
        MLPClassifier(featuresCol="x", labelCol="y", weightCol="w").fit(frame)


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("select array(1) pixels, 0 label", "no column 'features' among pixels, label"),
        ("select 1.0 features, 0 label", "must be vectors"),
        ("select array(1) features, 'cat' label", "'label' holds string"),
        ("select array(1) features, 0 label, 0 Prediction", "'prediction' already exists"),
        ("select array(1) features, 0 label where false", "no rows"),
    ],
)
def test_bad_frames_are_named(spark, query, message):
    with pytest.raises(gw.InvalidArgument, match=message):
        MLPClassifier().fit(spark.sql(query))


def test_a_bad_row_early_in_a_long_partition_is_named(spark):
    frame = spark.range(0, 200_000, 1, 2).selectExpr("array(id, id) features", "if(id = 3, -7, 0) label")
    with pytest.raises(gw.InvalidArgument, match="has the label -7"):
        MLPClassifier().fit(frame)


def test_transform_names_bad_rows(spark, model):
    with pytest.raises(PythonException, match="takes 64 features, and got 3"):
        model.transform(spark.sql("select array(1, 2, 3) features")).collect()
    with pytest.raises(PythonException, match="'features' has a null"):
        model.transform(frame_of(spark, [[*rows_of(X[:1], Y[:1]), (None, 0)]])).collect()


@pytest.mark.parametrize(
    "params",
    [{"epochs": 0}, {"batchSize": 0}, {"hiddenLayers": [4, 0]}, {"learningRate": np.nan}, {"device": "gpu"}],
    ids=str,
)
def test_bad_params_are_refused(params):
    with pytest.raises(gw.InvalidArgument, match=f"{next(iter(params))} is .*, and must be"):
        MLPClassifier(**params)


def test_a_gpu_that_is_not_there_is_an_error_or_a_warning(spark, caplog):
    frame = spark.sql("select array(1) features, 0 label")
    with pytest.raises(gw.Error, match="cannot use cuda"):
        MLPClassifier(device="cuda").fit(frame)
    assert MLPClassifier().fit(frame).summary.device == "cpu"
    assert "have GPUs, but trained on the CPU" in caplog.text

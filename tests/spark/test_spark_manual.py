"""The examples in docs/spark.md."""

import dataclasses

from pages import example
from pyspark.ml.linalg import Vectors


def test_a_function_on_every_worker(spark):
    block = example("spark.md#a-function-on-every-worker")
    definitions, _, last_line = block.text.rstrip().rpartition("\n")
    call, _, promised = last_line.partition("  # ")
    assert str(eval(call, dataclasses.replace(block, text=definitions).run())) == promised


def test_the_classifier(spark, tmp_path):
    rows = spark.createDataFrame([(Vectors.dense(i % 2, 1), i % 2) for i in range(40)], ["features", "label"])
    block = example("spark.md#the-classifier")
    on_this_disk = dataclasses.replace(block, text=block.text.replace("hdfs://", str(tmp_path)))
    on_this_disk.run(train=rows, test=rows)
    assert (tmp_path / "models/first/model.safetensors").exists()

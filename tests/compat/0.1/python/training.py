"""The Trainer, the readers of files and the built-in models, in one process."""

import dataclasses
from pathlib import Path

import gradwire as gw
import numpy as np
from numpy.testing import assert_allclose

INPUTS = Path("files/inputs")
# From w = 0, a step of plain SGD at the rate 0.1 on all four gives w = 1.
X = np.array([1, -1, 2, -2], np.float32)
SAMPLES = {"x": X, "y": 2 * X}


class Line(gw.Module):
    def __init__(self):
        self.w = gw.Parameter([0.0])

    def forward(self, x):
        return x * self.w

    def loss(self, batch: gw.Batch):
        mean = gw.mse_loss(self(batch["x"]), batch["y"])
        answers = batch["x"], batch["y"] > 0
        return gw.Loss(mean, weight=len(batch["x"]), metrics={"same": mean.detach()}, predictions=answers)


def whole_run(world):
    model, steps, epochs = Line(), [], []
    data: gw.Dataset = list(zip(X, 2 * X, strict=True))
    with gw.Trainer(
        world,
        model,
        model.loss,
        gw.SGD(0.1, momentum=0, weight_decay=0, nesterov=False),
        out="run",
        kept_checkpoints=1,
        config={"model": "line"},
        schedule=gw.Schedule(warmup_steps=0, decay="none", total_steps=2),
        clip_norm=100,
        threads=1,
        device="cpu",
    ) as trainer:
        result: gw.FitResult = trainer.fit(
            data, SAMPLES, epochs=2, batch=4, on_step=steps.append, on_epoch=epochs.append
        )
        step: gw.StepResult = steps[0]
        epoch: gw.EpochResult = epochs[0]
        assert (step.step, step.samples, step.last_step, step.skipped, epoch.epoch) == (1, 4, 2, False, 1)
        assert_allclose([step.loss, step.metrics["same"], step.gradient_norm, step.lr], [10, 10, 10, 0.1])
        assert_allclose([epoch.train.loss, epoch.test.loss, result.loss], [10, 2.5, 2.5], rtol=1e-5)
        assert (result.steps, result.stopped, result.samples_per_s > 0) == (2, False, True)
        assert (step.stop_requested, result.stop_requested) == (False, False)
        means: gw.Evaluation = trainer.evaluate(SAMPLES, batch=2)
        assert (means.samples, means.metrics["auc"], means.loss) == (4, 1, result.test.loss)
        assert (trainer.steps, trainer.threads, trainer.device, trainer.transport) == (2, 1, "cpu", "none")
        assert trainer.pushed_bytes == trainer.traffic().sent_bytes == 0
        trainer.save()

        copy = Line()
        predictor = gw.Predictor(copy, device="cpu", precision="fp32", micro_batch=2, threads=1, tf32=False)
        assert (predictor.update_from(trainer), predictor.device) == (2, "cpu")
        assert_allclose(predictor.predict(X), 1.5 * X)
        assert_allclose(predictor.predict(SAMPLES, lambda b: {"e": b["y"] - copy(b["x"])})["e"], X / 2)

    scores = {}
    gw.score_checkpoints("run", model, model.loss, SAMPLES, on_score=scores.__setitem__, timeout=60)
    assert_allclose(scores[2].loss, 0.625)


def own_loop(world):
    adamw = gw.AdamW(1, beta1=0.9, beta2=0.99, eps=1e-8, weight_decay=0)
    for options in (
        {"strategy": "allreduce", "compression": "int8"},
        {"compression": "bf16", "schedule": gw.Schedule(decay="cosine", total_steps=9)},
        {"strategy": "sharded"},
    ):
        model = Line()
        trainer = gw.Trainer(world, model, model.loss, adamw, threads=1, **options)
        trainer.step(SAMPLES)
        trainer.synchronize()
        assert_allclose(model.w.item(), 1, rtol=1e-5)
        usage: gw.Usage = trainer.usage()
        worker: gw.WorkerUsage = usage.workers[0]
        assert (usage.bottleneck, worker.rank, worker.samples) == ("unknown", 0, 4)
        assert all([usage.verdict, worker.host, worker.seconds])
        assert worker.data + worker.compute + worker.waiting < 1.01
        trainer.request_stop()
        trainer.close()


def arrays():
    data: gw.DataSplits = gw.open_dataset(INPUTS / "arrays", validation=0.25, seed=1)
    assert isinstance(data.train, gw.StoredDataset)
    assert (len(data.train), len(data.test), data.input, data.classes) == (9, 3, (1, 4, 4), 3)
    assert [len(part) for part in gw.split_dataset(data.train, 1 / 3, seed=1)] == [6, 3]
    assert gw.kind_of_data(INPUTS / "arrays") == "arrays"
    assert isinstance(data.preprocessing, gw.Preprocessing)
    assert_allclose(data.preprocessing.scale, 1 / 255)
    assert gw.make_model("cnn", data.input, 3)(data.train[0]["x"][None]).shape == (1, 3)


def pictures(world):
    settings = gw.PictureSettings(
        size=4, crop_pct=1, interpolation="bilinear", mean=(0, 0, 0), deviation=(1, 1, 1)
    )
    files = gw.readable_pictures(gw.list_pictures(INPUTS / "pictures"))
    green = gw.load_picture(files[0], settings)
    assert green.flatten(1).mean(1).argmax().item() == 1
    assert_allclose(gw.PictureDataset(files, settings, [0, 0, 1, 1])[0]["x"], green)
    mild = gw.Augmentation(crop=True, flip=True, min_area=0.5)
    data: gw.PictureSplits = gw.open_pictures(
        INPUTS / "pictures", settings, augmentation=mild, validation=0.5, skip_unreadable=True, world=world
    )
    assert (data.class_names, len(data.test)) == (("green", "red"), 2)


def text():
    tokens = gw.open_text(INPUTS / "text.txt", 8, vocabulary=256).train[0]["x"][None]
    assert bytes(tokens[0].tolist()) == b"a stored"
    dropouts = {"embedding_dropout": 0, "attention_dropout": 0, "residual_dropout": 0}
    size = gw.GptOptions(vocabulary=256, length=8, width=4, heads=2, layers=1, gelu="tanh", **dropouts)
    model = gw.make_gpt(size, names="plain")
    gw.load_weights(model, "files/gpt-run/model.safetensors")
    gw.save_model(model, gw.ModelConfig("gpt", gpt=size, companions={"vocab.json": b"{}"}), "saved")
    config = dataclasses.replace(gw.read_model_config("saved"), recompute=True)
    assert config.to_dict()["model"] == config.name == "gpt"
    assert (config.companions, "gpt" in config.source) == ({"vocab.json": b"{}"}, True)
    assert gw.make_model(config).parameters().keys() == model.parameters().keys()
    assert_allclose(gw.load_model("saved", config)(tokens).detach(), model(tokens).detach(), atol=1e-5)


def csv():
    file = "files/tabular-v1/rows.csv"
    form = gw.CsvFormat(encoding="UTF-8", delimiter=",", decimal=".", header_line=1, missing=["unknown"])
    data: gw.CsvSplits = gw.open_csv(
        file, "predicted", format=form, text=["heating"], numbers=["age", "predicted"], ignored=["city"]
    )
    assert [column.kind for column in data.columns.inputs] == ["number", "number", "ignored", "text"]
    assert data.notes
    assert (data.columns.inputs[0].has_gaps, data.columns.inputs[3].categories) == (True, ("", "gas", "oil"))
    columns = gw.Columns([gw.Column("age", "number", mean=60, deviation=2)], data.columns.label)
    rows: gw.CsvRows = next(iter(gw.CsvReader(file, columns, format=form, rows=2)))
    batch, lines = rows
    assert lines == rows.lines == [2, 3]
    assert_allclose(batch["x"], [[3.055], [0]], atol=1e-5)
    assert gw.make_tabular_model(columns, gw.TabularOptions(hidden=[4], dropout=0))(rows.batch).shape == (2,)


def clicks(world):
    log: gw.ClickLog = gw.open_click_log(INPUTS / "criteo", numeric_columns=2)
    assert (log.format, log.numeric_columns, log.categorical_columns) == ("criteo", 2, 2)
    assert isinstance(log.train, gw.DataStream)

    def loss_after(rule):
        model = gw.Sequential(gw.EmbeddingBag(gw.SparseOptions(width=1, optimizer=rule)), gw.Linear(1, 1))

        def loss(batch):
            return gw.binary_cross_entropy_with_logits(model(batch["keys"])[:, 0], batch["y"])

        with gw.Trainer(world, model, loss, gw.SGD(0.1), threads=1) as trainer:
            return trainer.evaluate(log.train).loss, trainer.fit(log, epochs=3).loss

    for rule in (
        gw.Adagrad(0.1, initial_accumulator=0, eps=1e-10),
        gw.Adam(0.1, beta1=0.9, beta2=0.99, eps=1e-8),
        gw.FTRL(0.1, beta=1, l1=0, l2=0),
    ):
        before, after = loss_after(rule)
        assert after < before


gw.set_threads(1)
with gw.init() as alone:
    whole_run(alone)
    own_loop(alone)
    arrays()
    pictures(alone)
    text()
    csv()
    clicks(alone)

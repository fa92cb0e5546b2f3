"""Tables in Python: the reader, the model against PyTorch's, and its folder."""

import dataclasses
import pickle

import gradwire as gw
import numpy as np
import pytest
import torch
from csv_tables import Twin, flats, write
from numpy.testing import assert_allclose

TABLE = flats(60)
SMALL = gw.TabularOptions(hidden=(8, 4), dropout=0.1)


@pytest.fixture
def file(tmp_path):
    return write(TABLE, tmp_path / "flats.csv", sep=";", decimal=",")


@pytest.fixture
def data(file):
    return gw.open_csv(file, "RENT", ignored=["tier"])


def test_a_table_is_described(file, data):
    assert gw.kind_of_data(file) == "csv"
    age, area, city, _, tier = data.columns.inputs
    assert (area.name, area.has_gaps, age.has_gaps, tier.kind) == ("area, m2", False, True, "ignored")
    assert age.mean == pytest.approx(TABLE["age"].mean())
    assert city.categories == tuple(sorted(set(TABLE["city"])))
    assert (len(data.train), data.test, data.classes) == (60, None, 0)
    assert any("area, m2" in note for note in data.notes)

    both = gw.open_csv([file], "tier", format=gw.CsvFormat(delimiter=";", decimal=","), validation=0.25)
    assert (len(both.train), len(both.test), both.classes) == (45, 15, 3)
    assert gw.open_csv(file, columns=both.columns).columns == both.columns


def test_bad_arguments_are_named(file, data):
    with pytest.raises(gw.InvalidArgument, match="ignored cannot be 'tier'"):
        gw.open_csv(file, "rent", ignored="tier")
    with pytest.raises(gw.InvalidArgument, match="one ASCII character"):
        gw.open_csv(file, "rent", format=gw.CsvFormat(delimiter="tab"))
    with pytest.raises(gw.IoError, match="price"):
        gw.open_csv(file, "price")
    with pytest.raises(gw.InvalidArgument, match="no column to predict the label from"):
        gw.make_tabular_model(dataclasses.replace(data.columns, inputs=()))
    with pytest.raises(gw.InvalidArgument, match=r"columns give \[rows, 2\]"):
        gw.make_tabular_model(data.columns)({"categories": np.zeros((4, 3), np.int64)})


def test_a_trained_model_and_its_gradients_are_pytorchs(alone, file, data, tmp_path):
    config = gw.ModelConfig("tabular", columns=data.columns, tabular=SMALL)
    trained = gw.make_model(config)

    def loss(batch):
        return gw.mse_loss(trained(batch), batch["y"])

    with gw.Trainer(
        alone, trained, loss, gw.AdamW(lr=0.01), out=tmp_path / "run", config=config.to_dict()
    ) as trainer:
        trainer.fit(data, steps=20, batch=16)
    model, twin = pickle.loads(pickle.dumps(gw.load_model(tmp_path / "run"))), Twin(tmp_path / "run")
    assert list(model.parameters()) == list(twin.state_dict())
    assert twin.embeddings[0].weight[0].abs().sum() > 0  # the row of unknown values has learned

    reader = gw.CsvReader(file, data.columns, rows=25)
    assert [rows.lines for rows in reader] == [[*range(2, 27)], [*range(27, 52)], [*range(52, 62)]]
    outputs, expected = model(next(iter(reader)).batch), twin(TABLE[:25])[:, 0]
    assert_allclose(outputs.detach().numpy(), expected.detach(), atol=1e-5)
    gw.square(outputs).sum().backward()
    torch.square(expected).sum().backward()
    for name, parameter in twin.named_parameters():
        assert_allclose(model.parameters()[name].grad.numpy(), parameter.grad, atol=1e-4, err_msg=name)


def test_a_folder_keeps_the_columns_exactly(tmp_path):
    random = np.random.default_rng(0)
    doubles = random.integers(1, 0x7FF0 << 48, (200, 2)).view(np.float64).tolist()
    numbers = [
        gw.Column(f"n{i}", mean=-a, deviation=b, has_gaps=i % 2 == 0) for i, (a, b) in enumerate(doubles)
    ]
    text = gw.Column('"ü",\n\x00', "text", categories=("", "Z", "a\\", "é", "😀"))
    columns = gw.Columns(
        (*numbers, text, gw.Column("", "ignored")), dataclasses.replace(text, name="y"), missing=("k.A.",)
    )
    config = gw.ModelConfig("tabular", columns=columns, tabular=SMALL)
    gw.save_model(gw.make_tabular_model(columns, SMALL), config, tmp_path)
    stored = gw.read_model_config(tmp_path)
    assert (stored.columns, stored.tabular) == (columns, SMALL)

    swapped = dataclasses.replace(columns, inputs=columns.inputs[::-1])
    with pytest.raises(gw.InvalidArgument, match="was trained on other columns"):
        gw.load_model(tmp_path, dataclasses.replace(stored, columns=swapped))

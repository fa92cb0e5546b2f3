"""The Predictor with models in Python."""

import threading
from concurrent.futures import ThreadPoolExecutor

import gradwire as gw
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from small_training import Net, X, Y


class Counter(gw.Module):
    """After n steps, each of its weights is n."""

    def __init__(self):
        self.a, self.b = gw.Parameter(gw.zeros(50)), gw.Parameter(gw.zeros(50))

    def forward(self, x):
        return x + gw.cat([self.a, self.b])

    def loss(self, _batch):
        return -(self.a + self.b).sum()


@pytest.mark.parametrize("samples", [0, 1, 50])
def test_it_computes_what_numpy_does(samples):
    model = Net(dropout=0.5)
    p = {name: each.detach().numpy() for name, each in model.parameters().items()}
    hidden = np.tanh(X[:samples] @ p["hidden.weight"].T + p["hidden.bias"])
    expected = hidden @ p["head.weight"].T + p["head.bias"]
    predictor = gw.Predictor(model, micro_batch=7)
    assert predictor.device == "cpu"
    assert_allclose(predictor.predict(X[:samples]).numpy(), expected, atol=1e-5)

    results = predictor.predict(
        {"x": X[:samples], "y": Y[:samples]},
        lambda part: {"best": model(part["x"]).numpy().argmax(axis=1), "y": part["y"]},
    )
    assert_array_equal(results["best"].numpy(), expected.argmax(axis=1))
    assert_array_equal(results["y"].numpy(), Y[:samples])


def test_errors_name_their_cause(alone):
    model = Net()
    predictor = gw.Predictor(model)
    with pytest.raises(ZeroDivisionError):
        predictor.predict(X, lambda _: 1 / 0)
    with pytest.raises(gw.InvalidArgument, match="must return a dict, not Tensor"):
        predictor.predict(X, lambda part: part["x"])
    with pytest.raises(gw.InvalidArgument, match="needs a function"):
        predictor.predict({"x": X})
    with pytest.raises(gw.InvalidArgument, match="precision is 'fp8'"):
        gw.Predictor(model, precision="fp8")
    with (
        gw.Trainer(alone, model, model.loss, gw.SGD(0.1)) as trainer,
        pytest.raises(gw.InvalidArgument, match="a second model"),
    ):
        predictor.update_from(trainer)
    with pytest.raises(gw.Cancelled, match="closed"):
        predictor.update_from(trainer)


def test_threads_follow_a_running_trainer_until_it_is_closed(alone):
    model, predictor = Counter(), gw.Predictor(Counter(), micro_batch=1)
    x = np.zeros((3, 1), np.float32)
    followed = threading.Event()

    def follow():
        try:
            while True:
                step = predictor.update_from(trainer)
                (seen,) = np.unique(predictor.predict(x).numpy())
                assert seen >= step
                if step > 0:
                    followed.set()
        except gw.Cancelled:
            return "closed"

    def on_step(result):
        if result.step == 20:
            assert followed.wait(60)
            assert predictor.update_from(trainer) == 20
            assert_array_equal(predictor.predict(x).numpy(), 20)

    with ThreadPoolExecutor(2) as pool, gw.Trainer(alone, model, model.loss, gw.SGD(1)) as trainer:
        followers = [pool.submit(follow) for _ in range(2)]
        trainer.fit({"x": x}, steps=40, on_step=on_step)
    assert [follower.result() for follower in followers] == ["closed", "closed"]


def test_it_takes_a_cpus_weights_to_a_gpu(ranks, gpus):
    def predict():
        model, predictor = Net(), gw.Predictor(Net(), device="cuda:0", micro_batch=16)
        trainer = gw.Trainer(gw.init(), model, model.loss, gw.SGD(0.5))
        trainer.step((X, Y))
        predictor.update_from(trainer)
        return predictor.device, predictor.predict(X).numpy(), model(gw.Tensor(X)).detach().numpy()

    ((device, actual, expected),) = ranks.run(predict, 1, gpus("0"))
    assert device == "cuda:0"
    assert_allclose(actual, expected, atol=1e-4)

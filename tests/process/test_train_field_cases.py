"""Ranks whose batches differ, against one PyTorch process in float64 that sees all the data."""

import json

import pytest
import torch


def batch(size, seed, extra=False):
    random = torch.Generator().manual_seed(seed)
    x, y = torch.randn(size, 2, generator=random), torch.randn(size, 1, generator=random)
    return {"x": x.tolist(), "y": y.tolist(), "extra": extra}


def poisoned(seed):
    return batch(2, seed) | {"y": [[None], [1.0]]}


class Reference:
    """The model and optimizer of tests/train/worker.cpp. Its large eps keeps the gradient's scale visible."""

    def __init__(self):
        self.w = torch.full((1, 2), 0.5, dtype=torch.float64, requires_grad=True)
        self.extra = torch.full((1, 2), -0.25, dtype=torch.float64, requires_grad=True)
        self.optimizer = torch.optim.AdamW([self.w, self.extra], lr=0.1, eps=1, weight_decay=0.1)

    def errors(self, share):
        x, y = (torch.tensor(share[key], dtype=torch.float64) for key in "xy")
        return x @ (self.w + self.extra if share["extra"] else self.w).T - y

    def score(self, shares):
        errors = torch.cat([self.errors(share) for share in shares])
        loss = errors.square().mean()
        return loss, {
            "samples": len(errors),
            "loss": pytest.approx(loss.item(), rel=1e-5),
            "metrics": {"error": pytest.approx(errors.abs().mean().item(), rel=1e-5)},
        }

    def step(self, shares):
        self.optimizer.zero_grad()
        loss, expected = self.score(shares)
        loss.backward()
        self.optimizer.step()
        return expected | {"skipped": False}

    def train(self, batches):
        steps = range(max(map(len, batches)))
        return [self.step([own[step] for own in batches if step < len(own)]) for step in steps]

    def assert_weights_in(self, report):
        assert report["w"] == pytest.approx(self.w[0].tolist(), abs=1e-6)
        assert report["extra"] == pytest.approx(self.extra[0].tolist(), abs=1e-6)


@pytest.fixture(params=[0, 2], ids=["allreduce", "ps"])
def follow(request, build, processes, tmp_path):
    def run(plan, size):
        (tmp_path / "plan.json").write_text(json.dumps(plan))
        ranks = processes.run_ranks(
            [build / "tests/train_worker", tmp_path / "plan.json"], size, servers=request.param
        )
        for rank in ranks:
            assert rank.returncode == 0, rank
        return [json.loads(rank.stdout) | {"log": rank.stderr} for rank in ranks[:size]]

    return run


def assert_trains_like_one_worker(follow, batches):
    reference = Reference()
    steps = reference.train(batches)
    reports = follow({"batches": batches}, len(batches))
    for report in reports:
        assert report["steps"] == steps
        reference.assert_weights_in(report)
    return reports


def test_ranks_with_five_six_and_no_batches(follow):
    five = [batch(4, seed) for seed in range(5)]
    six = [batch(4, seed) for seed in range(10, 15)] + [batch(1, 15)]
    assert_trains_like_one_worker(follow, [five, six, []])


def test_parameter_that_only_some_ranks_and_steps_use(follow):
    first = [batch(3, step, extra=step == 1) for step in range(5)]
    second = [batch(2, 10 + step, extra=step in (1, 3)) for step in range(5)]
    assert_trains_like_one_worker(follow, [first, second])


def test_parameter_that_no_rank_uses_does_not_even_decay(follow):
    for report in assert_trains_like_one_worker(follow, [[batch(3, 0)], [batch(3, 1)]]):
        assert report["extra"] == [-0.25, -0.25]


def test_nan_on_one_rank_makes_all_skip_the_step(follow):
    good = [batch(2, seed) for seed in range(6)]
    bad = [poisoned(0), poisoned(1), good[0], poisoned(2), poisoned(3), good[1]]
    reference = Reference()
    reference.train([[good[2], good[5]], good[:2]])
    for report in follow({"batches": [good, bad]}, 2):
        assert [step["skipped"] for step in report["steps"]] == [True, True, False, True, True, False]
        assert "step 4 is skipped: the gradient of 'w' is not finite on rank 1" in report["log"]
        reference.assert_weights_in(report)


def test_many_nans_in_a_row_stop_the_run(follow):
    for report in follow({"batches": [[batch(2, 0)] * 9, [], [poisoned(0)] * 9]}, 3):
        assert len(report["steps"]) == 2
        assert "not finite on rank 2" in report["error"]
        assert "3 such steps in a row" in report["error"]
        Reference().assert_weights_in(report)


@pytest.mark.parametrize(("samples", "size"), [(11, 3), (2, 3)])
def test_test_set_that_does_not_divide(follow, samples, size):
    test = batch(samples, 0)
    for report in follow({"test": test}, size):
        assert report["test"] == Reference().score([test])[1]


def test_shape_that_does_not_fit_on_one_rank(follow):
    wide = {"x": [[1.0, 2.0, 3.0]], "y": [[1.0]]}
    for report in follow({"batches": [[batch(2, 0)], [wide]]}, 2):
        assert "the loss failed on rank 1" in report["error"]
        assert "[1, 3]" in report["error"]
        Reference().assert_weights_in(report)

import pytest
from torch import nn

from rfgabor.nn import DGConv2d
from rfgabor.runs.history import best_epoch, summary
from rfgabor.runs.optimizer import Optimization, rate_factor


@pytest.mark.parametrize(
    ("line", "epoch", "losses", "factor"),
    [
        ("+experiment=pcam_rotaflip", 10.5, [], 0.99**10),
        ("+experiment=cifar10_dgfn", 120, [], 0.04),
        ("+experiment=inbreast_dgfn", 250, [], 0.81),
        ("+experiment=chestxray14_dgfn", 4, [3, 2, 2.5, 1], 0.1),
        ("optimizer.schedule=cosine", 150, [], 0.5),
        ("optimizer.schedule=constant optimizer.warmup_epochs=4", 1, [], 0.25),
    ],
)
def test_schedules(configure, line, epoch, losses, factor):
    assert rate_factor(configure(*line.split()).optimizer, epoch, 300, losses) == pytest.approx(factor, rel=2e-3)


def test_masks_take_their_own_rate(configure):
    model = nn.Sequential(DGConv2d(4, 4, 3))
    optimization = Optimization(configure("optimizer.mask_lr=0.5").optimizer, False, False, None)
    rest, masks = optimization.make(model).param_groups
    optimization.scale_rates(0.1)
    assert masks["params"] == [model[0].masks] and (rest["lr"], masks["lr"]) == pytest.approx((1e-4, 0.05))


def test_best_epoch_and_last_ten_means():
    scores = [float("nan"), 1, 1, *[0.5] * 9]
    history = [
        {"epoch": n, "val/auroc": score, "val/loss": 1 / n, "seconds": 1, "images_per_second": 1}
        for n, score in enumerate(scores, 1)
    ]
    assert [best_epoch(history, monitor) for monitor in ("val/auroc", "val/loss", None)] == [3, 12, 12]
    assert summary(history)["val_last10/auroc"] == pytest.approx(0.55)


def test_a_fused_optimizer_clips_in_mixed_precision(train, tmp_path, same_weights):
    line = "optimizer=sgd", "trainer.precision=bf16", "trainer.gradient_clip_val=0.01", "trainer.max_epochs=1"
    fast, plain = train(tmp_path / "fast", *line), train(tmp_path / "plain", *line, "trainer=plain")
    same_weights(fast.last, plain.last, atol=5e-3, rtol=1e-2)

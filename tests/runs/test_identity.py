import pytest

from rfgabor.runs.identity import identify


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("regularizer=rotaflip regularizer.rate=0", "regularizer=none regularizer.rate=0.3"),
        ("regularizer=both regularizer.dropout=0", "regularizer=rotaflip"),
        ("conv.orientations=2 conv.scales=3 conv.width=stages conv.stages=[2]", ""),
        ("conv=gconv conv.scales=2", "conv=gconv"),
        ("conv=dconv conv.orientations=2 conv.stages=[2,1]", "conv=dconv conv.stages=[1,2]"),
        ("logger=none data.cache=/elsewhere data.resident=false name=x trainer.progress_bar=false", ""),
        ("optimizer.gamma=0.5 optimizer.mask_lr=0.001", ""),
    ],
)
def test_equivalent_settings_are_one_run(configure, first, second):
    assert identify(configure(*first.split()), "data") == identify(configure(*second.split()), "data")


def test_whatever_decides_the_result_changes_the_name(configure):
    changes = (
        "seed=0 seed=1 data.fold=1 data.split_seed=1 data.batch_size=4 regularizer.rate=0.2 conv.scales=2 "
        "optimizer.lr=1 conv.orientations=2 conv.mask_gradient=exact augment.flip=true trainer.max_epochs=1 task=mil"
    )
    names = {identify(configure("conv=dgconv", "regularizer=both", change), "data").name for change in changes.split()}
    assert len(names) == len(changes.split())


def test_a_weights_file_counts_by_its_content(configure, tmp_path):
    def name(file, content):
        (tmp_path / file).write_text(content)
        return identify(configure(f"backbone.pretrained={tmp_path / file}"), "data").name

    assert name("a.pt", "one") == name("b.pt", "one") != name("a.pt", "two")

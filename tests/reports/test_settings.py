from pathlib import Path

from rfgabor.reports.folders import Axes, Record, Run
from rfgabor.reports.settings import group_runs

ROTAFLIP = {"regularizer.name": "rotaflip", "regularizer.rotaflip": 0.1}


def gabor(u=4, v=4):
    return {"conv.name": "dgconv", "conv.orientations": u, "conv.scales": v, "optimizer.mask_lr": 0.01}


def run(settings, parameters=1000):
    settings = {"conv.name": "conv", "regularizer.name": "none"} | settings
    keys = {"conv": "conv.name", "regularizer": "regularizer.name", "rate": "regularizer.rotaflip", "seed": "seed"}
    keys |= {"U": "conv.orientations", "V": "conv.scales"}
    axes = Axes(**{axis: settings.get(key) for axis, key in keys.items()})
    return Run(Path(), Record(settings=settings, axes=axes, data="", code=""), {"parameters": parameters})


def baselines(*runs):
    return {each.label: each.baseline and each.baseline.label for each in group_runs(runs)[0]}


def test_each_choice_of_a_further_axis_has_its_own_baseline():
    turned, still = ({"augment.name": name, "augment.dihedral": name != "none"} for name in ("dihedral", "none"))
    assert baselines(run(turned | ROTAFLIP), run(turned), run(still | ROTAFLIP), run(still)) == {
        "no regularizer, augment=none": None,
        "Rotaflip 10%, augment=none": "no regularizer, augment=none",
        "no regularizer, augment=dihedral": "no regularizer, augment=none",
        "Rotaflip 10%, augment=dihedral": "no regularizer, augment=dihedral",
    }


def test_a_conv_type_meets_the_cnn_of_its_size_not_of_its_widths():
    found = baselines(
        run({"backbone.widths": [16]}, 701_466),
        run({"backbone.widths": [32]}, 2_800_000),
        run({"backbone.widths": [8]} | gabor(), 982_642),
        run({"backbone.widths": [16]} | gabor(), 3_407_146),
    )
    assert found["DGConv U=4 V=4, widths=8"] == "CNN, widths=16"
    assert found["DGConv U=4 V=4, widths=16"] == "CNN, widths=32"


def test_without_a_plain_run_the_reference_is_the_papers_choice():
    found = baselines(run(gabor(2, 4)), run(gabor(4, 4)), run(gabor(2, 4) | ROTAFLIP))
    assert found == {
        "DGConv U=4 V=4": None,
        "DGConv U=2 V=4": "DGConv U=4 V=4",
        "DGConv U=2 V=4, Rotaflip 10%": "DGConv U=2 V=4",
    }


def test_numbers_sort_as_numbers_and_unequal_rates_are_both_named():
    both = {"regularizer.name": "both", "regularizer.rotaflip": 0.1, "regularizer.dropout": 0.2}
    assert list(baselines(run(both | {"task.top_k": 16}), run(both | {"task.top_k": 4}))) == [
        "Rotaflip + dropout 10% + 20%, top_k=4",
        "Rotaflip + dropout 10% + 20%, top_k=16",
    ]


def test_seeds_join_one_setting_and_a_copied_run_counts_once():
    (setting,), repeats = group_runs([run({"seed": 0}), run({"seed": 1}), run({"seed": 1})])
    assert (len(setting.runs), len(repeats)) == (2, 1)

import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest
import torch
import torchvision
from safetensors.torch import save_file
from torch import nn

from rfgabor.backbones.densenet import DenseNet
from rfgabor.backbones.pretrained import load_pretrained
from rfgabor.backbones.resnet import ResNet18
from rfgabor.errors import InputError
from rfgabor.nn import DConv2d, DGConv2d
from rfgabor.nn.plan import ConvPlan

small = partial(ResNet18, widths=(4, 8, 8, 16))


@pytest.fixture
def file(tmp_path):
    torch.save(small().state_dict(), tmp_path / "w.pth")
    return str(tmp_path / "w.pth")


def test_a_grey_deformable_resnet_equals_torchvisions(tmp_path, monkeypatch):
    theirs, grey = torchvision.models.resnet18(), torch.randn(2, 1, 40, 40)
    theirs(torch.randn(2, 3, 40, 40))  # moves the running statistics
    save_file(theirs.state_dict(), tmp_path / "model.safetensors")
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda _, name: tmp_path / name)
    ours = ResNet18(1, DConv2d, pretrained=True).eval()
    assert ours.stages == [4]
    want = nn.Sequential(*list(theirs.children())[:-2]).eval()(grey.expand(-1, 3, -1, -1))
    torch.testing.assert_close(ours(grey), want, rtol=1e-4, atol=1e-4)


def test_approximations_are_logged_and_the_model_reopens_without_the_file(file, caplog):
    with caplog.at_level("INFO"):
        model = small(3, DGConv2d, stem="cifar", pretrained=file)
    assert "Approximated: conv1 (from 3×7×7), layer4.0.conv1" in caplog.text
    torch.testing.assert_close(model.conv1.weight.sum((2, 3)), torch.load(file)["conv1.weight"].sum((2, 3)))
    small(3, ConvPlan(DGConv2d, model.stages), stem="cifar").load_state_dict(model.state_dict())


def test_wrapped_files_with_old_densenet_names(tmp_path):
    build = partial(DenseNet, depths=(1, 1), growth=4)
    state = build(num_classes=5).state_dict()
    old = {f"module.{key}".replace("norm1", "norm.1").replace("conv2", "conv.2"): state[key] for key in state}
    torch.save({"epoch": 3, "state_dict": old}, tmp_path / "w.tar")
    loaded = build(num_classes=2, pretrained=str(tmp_path / "w.tar")).features.state_dict(prefix="features.")
    assert all(torch.equal(tensor, state[key]) for key, tensor in loaded.items())


def test_wrong_files_are_refused(file, tmp_path):
    with pytest.raises(InputError, match=r"layer4.0.conv1.weight of .*conv.width=physical"):
        small(3, ConvPlan(DGConv2d, None, "stages", 4), pretrained=file)
    with pytest.raises(InputError, match="is not a file"):
        small(pretrained=str(tmp_path / "absent.pth"))
    for content, message in (({"other": torch.ones(1)}, "has no conv1.weight"), (nn.Linear(1, 1), "saved state_dict")):
        torch.save(content, file)
        with pytest.raises(InputError, match=message):
            small(pretrained=file)


def test_a_download_is_checked_and_cached(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    source, model, corrupt = small(), small(), tmp_path / "net-00000000.pth"
    torch.save(source.state_dict(), corrupt)
    name = f"net-{hashlib.sha256(corrupt.read_bytes()).hexdigest()[:8]}.pth"
    (tmp_path / name).write_bytes(corrupt.read_bytes())
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        load_pretrained(small(), True, f"{address}/{name}")
        with pytest.raises(InputError, match="Cannot download"):
            load_pretrained(model, True, f"{address}/{corrupt.name}")
        (tmp_path / name).unlink()
        load_pretrained(model, True, f"{address}/{name}")
        server.shutdown()
    torch.testing.assert_close(model.state_dict(), source.state_dict())


def test_a_converted_last_stage_resumes(train, tmp_path):
    torch.save(DenseNet(depths=(1, 1), growth=4, stem="cifar").state_dict(), tmp_path / "w.pth")
    line = "conv=dconv", f"backbone.pretrained={tmp_path / 'w.pth'}"
    run = train(tmp_path / "run", *line, "trainer.max_epochs=1")
    last = torch.load(train(None, *line, f"resume={run.path}").last)
    assert (last["epoch"], last["spec"]["stages"]) == (2, [2])


def test_a_trunk_alone_is_loaded_and_frozen_so_the_rest_may_have_any_width(file):
    model, stored = small(3, ConvPlan(DGConv2d, None, "matched", 4), pretrained=file, trunk=2), torch.load(file)
    assert model.stages == [3, 4] and model.out_channels == 32
    for name, parameter in model.named_parameters():
        late = name.startswith(("layer3", "layer4"))
        assert parameter.requires_grad == late and (late or torch.equal(parameter, stored[name]))
    with pytest.raises(InputError, match="freezes a stage"):
        small(3, ConvPlan(DGConv2d, [2, 3]), pretrained=file, trunk=2)


def test_a_trunk_stays_as_it_was_through_training_and_resuming(train, tiny, tmp_path, file):
    base = [each for each in tiny if not each.startswith("backbone.")]
    base += ["backbone=resnet18", "backbone.widths=[4,8,8,4]", "backbone.trunk=3"]
    with pytest.raises(InputError, match="would freeze random weights"):
        train(tmp_path / "run", base=base)
    run = train(tmp_path / "run", f"backbone.pretrained={file}", "trainer.max_epochs=1", base=base)
    train(None, f"backbone.pretrained={file}", f"resume={run.path}", base=base)
    key = "layer3.1.conv2.weight"
    assert torch.equal(torch.load(run.last)["state_dict"][f"backbone.{key}"], torch.load(file)[key])

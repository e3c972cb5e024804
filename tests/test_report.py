import subprocess
import sys

import pytest

from benchmarks.report_runs import write_run
from rfgabor.report import main


def test_the_command_prints_an_answer_without_loading_torch_or_wandb(tmp_path):
    write_run(tmp_path, {})
    command = [sys.executable, "-X", "importtime", "-m", "rfgabor.report", str(tmp_path), "--metric", "accuracy"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "Its test accuracy is" in done.stdout
    assert not {"torch", "wandb"} & {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}


def test_a_wrong_folder_is_a_message(tmp_path):
    with pytest.raises(SystemExit, match="is not a folder"):
        main([str(tmp_path / "typo")])
    with pytest.raises(SystemExit, match="give its parent"):
        main([str(write_run(tmp_path, {}))])

"""python -m rfgabor.train +experiment=pcam_rotaflip"""

from pathlib import Path

from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

from rfgabor import cli
from rfgabor.runs.resume import keys_of, resumed_config
from rfgabor.settings import Settings, parse


def main(config: DictConfig) -> None:
    hydra = HydraConfig.get()
    settings = parse(Settings, cli.resolved(config))
    if settings.resume:
        settings = parse(Settings, resumed_config(settings, keys_of(hydra.overrides.task), hydra.runtime.choices))
    named_by_us = hydra.mode != RunMode.MULTIRUN and hydra.run.dir == "."

    from rfgabor.runs.job import train

    train(settings, None if named_by_us else Path(hydra.runtime.output_dir))


if __name__ == "__main__":
    cli.run("train", main)

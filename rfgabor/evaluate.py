"""python -m rfgabor.evaluate run=RUN_DIR [data=… data.root=…]"""

from pathlib import Path

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from rfgabor import cli
from rfgabor.errors import InputError
from rfgabor.runs.resume import keys_of
from rfgabor.settings import Settings, parse

USED = ("run", "output", "trust", "task.eight_views", "task.variants", "trainer.accelerator", "trainer.devices")
FROM_THE_RUN = ("data.size", "data.fit", "data.foreground", "data.channels", "data.normalize")


def main(config: DictConfig) -> None:
    given, keys = cli.resolved(config), keys_of(HydraConfig.get().overrides.task)
    run, output = Path(str(given.pop("run"))), given.pop("output")
    for key in keys:
        if key in FROM_THE_RUN or not (key in USED or key.partition(".")[0] == "data"):
            raise InputError(f"{key} comes from the run and cannot be changed when it is evaluated. Leave it out.")
    asked = parse(Settings, given)

    from rfgabor.runs.evaluation import evaluate

    evaluate(run, asked, [key for key in keys if key not in ("run", "output")], output and Path(str(output)))


if __name__ == "__main__":
    cli.run("evaluate", main)

"""python -m rfgabor.predict run=RUN_DIR input=FILE_OR_DIR output=DIR"""

from omegaconf import DictConfig

from rfgabor import cli
from rfgabor.settings import PredictSettings, parse


def main(config: DictConfig) -> None:
    settings = parse(PredictSettings, cli.resolved(config))

    from rfgabor.runs.prediction import predict

    predict(settings)


if __name__ == "__main__":
    cli.run("predict", main)

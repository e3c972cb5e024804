"""python -m rfgabor.export run=RUN_DIR output=model.onnx"""

from pathlib import Path

from omegaconf import DictConfig

from rfgabor import cli
from rfgabor.settings import UseSettings, parse


def main(config: DictConfig) -> None:
    settings = parse(UseSettings, cli.resolved(config))

    from rfgabor.runs.onnx import export
    from rfgabor.runs.trained import Trained

    model = Trained(settings.runs, settings.trust)
    print("Tracing the model, which can take minutes.", flush=True)
    difference = export(model, Path(settings.output))
    print(f"Wrote {settings.output}. Its probabilities under onnxruntime are within {difference:.0e} of PyTorch's.")


if __name__ == "__main__":
    cli.run("export", main)

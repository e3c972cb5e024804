"""python -m rfgabor.check data=table data.file=labels.csv"""

from pathlib import Path

from omegaconf import DictConfig

from rfgabor import cli
from rfgabor.settings import Settings, parse


def main(config: DictConfig) -> None:
    given = cli.resolved(config)
    sheet, settings = Path(str(given.pop("output"))), parse(Settings, given)

    from rfgabor.data.overview import contact_sheet, describe
    from rfgabor.data.prepare import prepare

    dataset = prepare(settings.data)
    print(describe(dataset))
    sheet.parent.mkdir(parents=True, exist_ok=True)
    contact_sheet(dataset, sheet)
    print(f"No problems found. Contact sheet: {sheet}")


if __name__ == "__main__":
    cli.run("check", main)

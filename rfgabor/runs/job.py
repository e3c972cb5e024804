"""One run from end to end: find its folder, train what is left, and score the best epoch."""

import json
import logging
import os
from contextlib import ExitStack
from pathlib import Path

from rfgabor.data.prepare import prepare
from rfgabor.errors import InputError
from rfgabor.runs.closing import closing_summary
from rfgabor.runs.folder import RunFolder, folder_for, locked
from rfgabor.runs.identity import identify
from rfgabor.settings import Settings

log = logging.getLogger(__name__)


def train(settings: Settings, path: Path | None = None) -> RunFolder:
    """Train into `path`, or into a folder of outputs/ that is named after the run."""
    leader = _is_leader(settings)
    if not leader:
        logging.getLogger("rfgabor").setLevel(logging.ERROR)
    if settings.resume and path and path.resolve() != Path(settings.resume).resolve():
        raise InputError("resume= goes on in the run's own folder. Leave hydra.run.dir out.")
    dataset = prepare(settings.data)
    identity = identify(settings, dataset.fingerprint)
    path = Path(settings.resume) if settings.resume else path
    folder = RunFolder(path) if path else folder_for(identity)

    def done() -> bool:
        if not settings.resume:
            folder.require_free(identity)
        return folder.finished and folder.holds(identity)

    with ExitStack() as stack:
        if leader and not done():  # asked before the lock, so that a refused folder is not written to
            stack.enter_context(locked(folder.path))
        if done():
            log.info("This run has already finished. To train it further: resume=%s trainer.max_epochs=…", folder.path)
        else:
            from rfgabor.runs.training import Training  # torch and Lightning take seconds to load

            Training(settings, dataset, identity, folder, leader).run()
    if leader:
        log.info(closing_summary(json.loads(folder.metrics.read_bytes()), folder.path))
    return folder


def _is_leader(settings: Settings) -> bool:
    """Under DDP every rank runs this job, and only the first writes."""
    names = ("RANK", "LOCAL_RANK", "NODE_RANK", "SLURM_PROCID")
    return settings.trainer.processes == 1 or all(os.environ.get(name, "0") == "0" for name in names)

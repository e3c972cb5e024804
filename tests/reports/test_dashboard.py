"""wandb's own libraries, offline or against a stand-in server on this machine."""

import gzip
import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import wandb

from benchmarks.report_runs import regularized, write_run
from rfgabor.errors import InputError
from rfgabor.reports import dashboard
from rfgabor.reports.sweep import write_report

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:wandb_workspaces")
REPLIES = {
    "viewer": {"id": "1", "entity": "lab", "username": "lab", "flags": "{}", "teams": {"edges": []}},
    "upsertView": {"view": {"id": "1", "name": "nw-abc-v"}, "inserted": True},
}


@pytest.fixture(autouse=True)
def requests(tmp_path, monkeypatch):
    """What wandb sent to the stand-in, which is the only server it knows."""
    received = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            received.append(json.loads(gzip.decompress(body) if body[:2] == b"\x1f\x8b" else body))
            data = {key: reply for key, reply in REPLIES.items() if key in received[-1].get("query", "")}
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"data": data}).encode())

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    wandb.teardown()
    for name in [name for name in os.environ if name.startswith("WANDB_")]:
        monkeypatch.delenv(name)
    for name in ("HOME", "NETRC", "WANDB_CONFIG_DIR", "WANDB_CACHE_DIR", "WANDB_DATA_DIR"):
        monkeypatch.setenv(name, str(tmp_path / name))
    monkeypatch.setenv("WANDB_BASE_URL", f"http://127.0.0.1:{server.server_port}")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    yield received
    wandb.teardown()
    server.shutdown()
    server.server_close()


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("it's a sweep")
    gabor = [{"conv.name": "dgconv", "conv.orientations": u, "conv.scales": 4} for u in (2, 4)]
    for changes in ({}, regularized("rotaflip", 0.1), *gabor):
        run = write_run(folder, changes)
    (run / "config.yaml").write_text("logger: {project: eyes, entity: null}")
    (run / "overlays.png").write_bytes(b"patient-0")
    return write_report(folder)


def test_the_report_is_logged_offline_and_names_no_patient(report, requests):
    project, entity = dashboard.destination(report)
    dashboard.log_report(report, project, "rates", entity=entity)
    wandb.teardown()
    (run,) = report.sweep.folder.glob("wandb/offline-run-*")
    (table,) = run.rglob("comparison_table*.json")
    assert json.loads(table.read_text())["data"] == report.sections[0].tables[0].rows
    assert len(list(run.rglob("*.png"))) == len(report.sections[0].charts)
    assert b"eyes" in next(run.glob("*.wandb")).read_bytes()
    assert not any(b"patient-0" in file.read_bytes() for file in run.rglob("*") if file.is_file())
    assert not requests


def test_the_dashboard_is_saved_through_wandbs_library(report, requests, monkeypatch):
    pytest.importorskip("wandb_workspaces")
    monkeypatch.setenv("WANDB_API_KEY", "0" * 40)
    assert "/lab/eyes" in dashboard.save_dashboard(report, "eyes", None)
    (view,) = [each["variables"] for each in requests if "upsertView" in each.get("query", "")]
    assert view["entityName"] == "lab"
    for part in ("config:rate.value", "config:U.value", "summary:test/auroc", "Parallel Coordinates", "it's a sweep"):
        assert part in view["spec"]


def test_without_a_login_the_dashboard_is_a_message(report):
    pytest.importorskip("wandb_workspaces")
    with pytest.raises(InputError, match="wandb login"):
        dashboard.save_dashboard(report, "eyes", None)


@pytest.fixture
def offline(tmp_path):
    """A sweep whose logs are: finished, uploaded already, still running, and an old and a new report."""
    folder = tmp_path / "sweep"
    runs = [write_run(folder, {"seed": seed}) for seed in range(3)]
    (runs[2] / "metrics.json").unlink()
    logs = [run / f"wandb/offline-run-{index}/run-a.wandb" for index, run in enumerate([*runs, folder, folder])]
    for log in logs:
        log.parent.mkdir(parents=True)
        log.touch()
    logs[1].with_suffix(".wandb.synced").touch()
    return write_report(folder), logs


def test_sync_sends_what_has_ended_once(offline, monkeypatch):
    report, logs = offline
    sent = []

    def upload(command, **_):
        sent.extend(command[4:])
        for log in (logs[0], logs[4]):
            log.with_suffix(".wandb.synced").touch()

    monkeypatch.setattr(dashboard.subprocess, "run", upload)
    assert (dashboard.sync(report), dashboard.sync(report)) == (2, 0)
    assert sent == [str(logs[0].parent), str(logs[4].parent)]


def test_sync_without_a_login_is_not_a_success(offline):
    with pytest.raises(InputError, match="2 of 2 runs were not uploaded"):
        dashboard.sync(offline[0])

"""schemathesis over the whole OpenAPI file: no 500, and no reply that the file does not describe."""

import os
import subprocess
import sys

from tests.harness import Server
from tests.samples import SIX

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"


def test_no_request_gives_a_500_or_an_undescribed_reply(tmp_path):
    examples = int(os.environ.get("FUZZ_EXAMPLES", 0)) // 200 or 4
    with Server(tmp_path / "data", max_body_bytes=10**6) as server:
        ids = {
            "model_id": server.fit(SIX, k=2, history=True)["id"],
            "dataset_id": server.upload(SIX),
            "selection_id": server.select(SIX)["id"],
        }
        ids["job_id"] = server.get("/jobs").json()["items"][0]["id"]
        server.put("/aliases/kept", json={"model_id": ids["model_id"]})  # so that the model outlives DELETE
        (tmp_path / "schemathesis.toml").write_text(
            "[parameters]\n" + "".join(f'"path.{name}" = "{value}"\n' for name, value in ids.items())
        )
        command = [
            sys.executable,
            "-m",
            "schemathesis.cli",
            "run",
            f"{server.url}/openapi.json",
            "--checks",
            CHECKS,
            "--phases",
            "examples,fuzzing",
        ]
        ended = subprocess.run(
            [*command, "--seed", "0", "--max-examples", str(examples), "--suppress-health-check", "all"],
            cwd=tmp_path,
            capture_output=True,
            text=True,
            check=False,
        )
        assert ended.returncode == 0, ended.stdout[-6000:] + ended.stderr[-2000:]
        assert '"level": "error"' not in server.log

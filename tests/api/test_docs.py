"""The commands in the README and the recipes are run as they stand."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from clusterd.settings import Settings
from tests.samples import csv, customers

ROOT = Path(__file__).parents[2]
README, RECIPES = ((ROOT / name).read_text() for name in ("README.md", "docs/recipes.md"))


def blocks(text, language):
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def run(server, command, folder):
    environment = os.environ | {
        "CLUSTERD_URL": server.url,
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
    }
    ended = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, check=False)
    assert ended.returncode == 0, ended.stderr
    return ended.stdout


def test_the_readme_shows_a_real_reply_and_commands_that_work(server, tmp_path):
    start, first, *others = (block.replace("localhost:8000", server.url) for block in blocks(README, "sh"))
    for target in re.findall(r"^make (\w+)", start, re.MULTILINE):
        run(server, ["make", "--dry-run", target], ROOT)
    reply = json.loads(run(server, ["bash", "-c", first], tmp_path))
    shown = json.loads(blocks(README, "json")[0])
    assert {key: reply[key] for key in shown if key != "id"} == {key: shown[key] for key in shown if key != "id"}
    (tmp_path / "customers.csv").write_bytes(csv(customers()[0]))
    for block in others:
        run(server, ["bash", "-euc", block.replace("curl ", "curl --fail ")], tmp_path)
    for block in blocks(README, "python"):
        run(server, [sys.executable, "-c", block], tmp_path)


@pytest.mark.parametrize("recipe", RECIPES.split("\n## ")[1:], ids=lambda recipe: recipe.split("\n")[0])
def test_each_recipe_prints_what_it_says(server, tmp_path, recipe):
    assert run(server, [sys.executable, "-c", blocks(recipe, "python")[0]], tmp_path) == blocks(recipe, "text")[0]


def test_every_setting_is_documented():
    documented = set(re.findall(r"CLUSTERD_(\w+)", (ROOT / "docs/deployment.md").read_text()))
    assert {name.upper() for name in Settings.model_fields} <= documented

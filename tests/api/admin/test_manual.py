import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from fakes.admin import ADMIN_KEY
from fakes.workshop import Workshop

PAGE = Path(__file__).parents[3] / "docs" / "administration.md"


@pytest.mark.skipif(not (shutil.which("curl") and shutil.which("jq")), reason="needs curl and jq")
def test_every_example_runs(start, serve, monkeypatch):
    text = PAGE.read_text(encoding="utf-8")
    monkeypatch.setenv("ADMIN_KEY", ADMIN_KEY)
    proxy = start(gateways={}, **yaml.safe_load(re.search(r"```yaml\n(.*?)```", text, re.S)[1]))
    script = "".join(re.findall(r"```sh\n(.*?)```", text, re.S)).replace("curl ", "curl --fail ")
    places = {"TOOLWEAVE": proxy.url, "WIKI_URL": f"{serve(Workshop().app).url}/mcp"}

    output = subprocess.check_output(
        ["bash", "-euo", "pipefail", "-c", script], env=os.environ | places, text=True
    )

    assert '"wiki_add"' in output and '"timeout": 20' in output and "s3cret" not in output

"""Each revision's server scenarios, against one server directly and through the proxy."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from fakes.specimen import Specimen
from fakes.workshop import HANDSHAKE, MODERN

#: The checks that pass directly and not through the proxy. docs/mcp-endpoint.md says why.
NOT_RELAYED = {
    MODERN: {
        "input-required-result-basic-sampling": {"sep-2322-sampling-incomplete"},
        "input-required-result-basic-list-roots": {"sep-2322-list-roots-incomplete"},
        "input-required-result-multiple-input-requests": {"sep-2322-multiple-inputs-incomplete"},
        "input-required-result-capability-check": {"sep-2322-respect-client-capabilities"},
        "server-stateless": {
            "sep-2575-server-rejects-undeclared-capability",
            "sep-2575-missing-capability-http-400",
        },
    },
    HANDSHAKE: {
        "tools-call-sampling": {"tools-call-sampling"},
        "tools-call-elicitation": {"tools-call-elicitation"},
        "elicitation-sep1034-defaults": {"elicitation-sep1034-general"},
        "elicitation-sep1330-enums": {"elicitation-sep1330-general"},
        "resources-subscribe": {"resources-subscribe"},
        "resources-unsubscribe": {"resources-unsubscribe"},
    },
}


def run_suite(url, revision, folder):
    """The checks that failed, by scenario."""
    command = ["conformance", "server", "--url", url, "--requirements", revision, "-o", folder]
    subprocess.run(command, capture_output=True, timeout=900, check=False)
    return {
        re.fullmatch(r"server-(.+)-\d{4}-\d\d-\d\dT.*", file.parent.name)[1]: {
            check["id"] for check in json.loads(file.read_text()) if check["status"] == "FAILURE"
        }
        for file in folder.glob("*/checks.json")
    }


def required_by(revision):
    """The suite also runs extensions and unfinished scenarios, which it does not score."""
    package = Path(shutil.which("conformance")).resolve().parent.parent
    return yaml.safe_load((package / "requirements" / f"{revision}.yaml").read_text())["server"]


@pytest.mark.parametrize("revision", NOT_RELAYED)
def test_what_passes_directly_passes_through_the_proxy(start, serve, tmp_path, revision):
    url = f"{serve(Specimen(revision).app).url}/mcp"
    proxy = start(sources={"specimen": {"url": url}})

    direct = run_suite(url, revision, tmp_path / "direct")
    proxied = run_suite(f"{proxy.url}/mcp/team", revision, tmp_path / "proxied")

    required = required_by(revision)
    for way, failures in (("directly", direct), ("through the proxy", proxied)):
        print(f"{sum(not failures[name] for name in required)} of {len(required)} pass {way}")
    assert not any(direct[name] for name in required)
    lost = {name: proxied[name] for name in direct if proxied[name] and not direct[name]}
    assert lost == NOT_RELAYED[revision]

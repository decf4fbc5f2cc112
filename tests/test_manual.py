"""The manual's settings, shell and Python snippets do what they say, and its links lead somewhere."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from harness import BUILD, PATIENCE, PORTS, SANITIZERS

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
TELLING_CURL = """curl() { command curl -sS -w 'status %{http_code}' "$@"; }\n"""


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)


def play(weir, language, text):
    """Returns its output. The ports are moved to the test's broker."""
    for name, port in PORTS.items():
        text = re.sub(rf"\b{port}\b", str(weir.port(name)), text)
    path = os.pathsep.join([str(BUILD), str(Path(sys.executable).parent), os.environ["PATH"]])
    env = os.environ | SANITIZERS | {"PATH": path, "WEIR_URL": f"http://127.0.0.1:{weir.port('http')}", "no_proxy": "*"}
    command = [sys.executable, "-c", text] if language == "python" else ["bash", "-euc", TELLING_CURL + text]
    with subprocess.Popen(command, cwd=weir.data.parent, env=env, stdout=-1, text=True, process_group=0) as child:
        try:
            output = child.communicate(timeout=PATIENCE)[0]
        finally:
            if child.poll() is None:
                os.killpg(child.pid, signal.SIGKILL)
    assert child.returncode == 0
    return output


@pytest.mark.parametrize(
    ("page", "count", "shown"),
    [
        ("README.md", 1, ["two coffees\n"]),
        ("docs/patterns.md", 1, ['{"order": 17}\n']),
        ("docs/command.md", 1, ["hello\n"]),
        ("docs/http.md", 2, ['"body":"first order"', '"pending"', "status 201"]),
        ("docs/pulsar.md", 1, []),
    ],
)
def test_the_first_snippets_of_a_page(weir, page, count, shown):
    output = "".join(play(weir, language, "".join(blocks(page, language)[:count])) for language in ("sh", "python"))
    assert [text for text in shown if text not in output] == []


@pytest.mark.parametrize("text", [*blocks("docs/configuration.md", "ini"), (ROOT / "packaging/weir.ini").read_text()])
def test_settings_are_accepted(unstarted, tmp_path, text):
    (tmp_path / "weir.ini").write_text(text)
    assert unstarted.start(f"--config={tmp_path / 'weir.ini'}").ready_line.startswith("weir ready")


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def test_links_lead_somewhere():
    broken = []
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []

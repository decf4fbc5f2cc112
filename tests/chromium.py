"""Runs the scripts in browser/, which drive Chromium."""

import json
import os
import shutil
import subprocess
from pathlib import Path

FOLDER = Path(__file__).parent / "browser"


def in_chromium(script, **given):
    """The script reads `given` from browser.js. $CHROMIUM names the browser, if it is not `chromium` on the PATH."""
    browser = os.environ.get("CHROMIUM") or shutil.which("chromium")
    assert browser, "run scripts/install-browser first"
    assert (FOLDER / "node_modules").exists(), "run scripts/install-browser first"
    env = os.environ | {"CHROMIUM": browser, "GIVEN": json.dumps(given)}
    result = subprocess.run(["node", FOLDER / script], capture_output=True, text=True, timeout=90, env=env)
    assert result.returncode == 0, result.stdout + result.stderr[-4000:]

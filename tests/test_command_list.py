"""docs/redis-commands.md is made from the broker's own command table. Run this file to make it again."""

import itertools
import tempfile
from pathlib import Path

from harness import Weir
from resp import wire

PAGE = Path(__file__).parent.parent / "docs" / "redis-commands.md"
TITLES = {"generic": "Keys", "pubsub": "Pub/sub", "sorted-set": "Sorted sets", "scripting": "Scripts"}
TITLES |= {group: f"{group.title()}s" for group in ["string", "bitmap", "hash", "set", "list", "stream"]}
TITLES["hash"] = "Hashes"
HEAD = """# Redis commands

Every command that weir has, with its arguments. [Redis clients](redis.md) gives the differences and limits.
`tests/test_command_list.py` makes this page from the broker's command table.
"""


def page(weir):
    lines = [HEAD]
    commands = wire(weir, 3).call("COMMAND DOCS")
    for group, names in itertools.groupby(commands, lambda name: commands[name][b"group"].decode()):
        lines += [f"## {TITLES.get(group, group.title())}", "", "```text"]
        for name in names:
            for full_name, docs in commands[name].get(b"subcommands", {name: commands[name]}).items():
                lines.append((full_name.upper().replace(b"|", b" ") + b" " + docs[b"summary"]).decode().strip())
        lines += ["```", ""]
    return "\n".join(lines)


def test_the_page_is_current(weir):
    assert PAGE.read_text() == page(weir), f"run {Path(__file__).name} to bring it up to date"


def test_a_command_out_of_scope_says_so(weir):
    w = wire(weir)
    for command in ["GEOADD k 1 2 m", "pfadd k", "HEXPIRE k 1 FIELDS 1 f", "FCALL f 0", "CLUSTER INFO", "SORT k"]:
        assert w.call(command).endswith("outside weir's scope")
    assert "scope" not in w.call("GOT k")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        weir = Weir(Path(folder) / "weir").start()
        PAGE.write_text(page(weir))
        weir.close()

"""Setting links up: settings, refusals, the API, the command, and importing ActiveMQ's."""

import json
import signal
import socket
import struct
import urllib.request

import pytest
from certificates import Authority
from chromium import in_chromium
from harness import refusal, run, until
from linking import Network, Relay, call, demands, get, link_to, links, until_up, until_wanted
from stomp_clients import stomp


@pytest.mark.parametrize(
    ("setting", "complaint"),
    [
        ("link.l.url=tcp://localhost:1", "must be weir://HOST:PORT"),
        ("link.l.url=weir://localhost", "must be weir://HOST:PORT"),
        ("link.l.url=weir://me:secret@localhost:1", "takes no login"),
        ("link.l.secret=s", "link.l needs a url"),
        ("link.l.conduit=yes", "must be auto, on or off, not 'yes'"),
        ("link.l.duplex=1", "must be true or false"),
        ("link.l.hops=0", "a number from 1 to 32"),
        ("link.l.include=orders.*", "queue:PATTERN or topic:PATTERN"),
        ("link.l.include=queue:a topic:b", "with commas between"),
        ("link.l.exclude=queue:a.>.b", "not 'queue:a.>.b'"),
        ("link.l.exclude=topic:a*", "not 'topic:a*'"),
        ("link.l.exclude=,", "not ','"),
        ("link.l.prefetch=1", "link.NAME takes .url"),
        ("link.a b.hops=1", "a link's name"),
    ],
)
def test_a_bad_setting_is_refused_by_name(tmp_path, setting, complaint):
    assert complaint in refusal("serve", f"--data={tmp_path}", f"--set={setting}")


def test_only_the_right_secret_links(new_weir):
    b = new_weir().start("network.secret=right")
    settings = [*link_to(b, "good", secret="right")[0], *link_to(b, "wrong", secret="left")[0], *link_to(b, "none")[0]]
    a = new_weir().start(*settings)
    until(lambda: [link["trouble"] for link in links(a)] == ["", *["the two ends have different secrets"] * 2])
    until_up(a)
    assert a.log.count("is down: the two ends have different secrets") == 2
    until(lambda: "refused a link from 127.0.0.1" in b.log)
    assert len(links(b)) == 1
    assert "right" not in json.dumps(links(a)) + a.log + b.log


def test_a_link_to_oneself_or_to_another_kind_of_port_is_refused(unstarted):
    web = unstarted.own(Relay(unstarted, "http"))
    weir = unstarted.start(*link_to(unstarted, "self")[0], f"link.web.url={web.url}")
    until(lambda: "is down: refused: it is a link to oneself" in weir.log)
    until(lambda: "is down: the other end does not speak weir link" in weir.log)
    assert [link["state"] for link in links(weir)] == ["down", "down"]


def test_another_version_is_refused(weir):
    with socket.create_connection(("127.0.0.1", weir.port("network"))) as caller:
        caller.sendall(b"weir link\0\0\0" + struct.pack(">I", 2) + bytes(32))
        until(lambda: "speaks version 2 of weir link, and this weir version 1" in weir.log)


def test_a_link_over_tls(new_weir, tmp_path):
    authority = Authority(tmp_path, "ca")
    b = new_weir().start(*authority.issue("b").settings)
    a = new_weir().start(f"tls.ca={authority.certificate}", f"link.l.url=weir+tls://127.0.0.1:{b.port('network+tls')}")
    stomp(a).send("/queue/q", "x")
    assert stomp(b).subscribe("/queue/q").bodies(1) == ["x"]


def test_an_added_link_outlasts_a_crash_and_goes_from_both_ends(new_weir):
    b, a = new_weir().start("network.name=b"), new_weir().start()
    url = link_to(b)[1].url
    assert call(a, "PUT", "/v1/links/east", {"url": url, "hops": 3, "include": "queue:>"}) == (201, None)
    consumer = stomp(b).subscribe("/queue/q")
    stomp(a.crash()).send("/queue/q", "x")
    assert consumer.bodies(1) == ["x"]
    link = get(a, "/v1/links/east")
    assert (link["source"], link["hops"], link["include"], link["peer"]["name"]) == ("added", 3, "queue:>", "b")
    assert (link["sent"]["messages"], link["received"]["demands"]) == (1, 1)
    assert call(a, "PUT", "/v1/links/east", {"url": url, "conduit": "off"}) == (204, None)
    until(lambda: links(b)[0]["conduit"] == "off" and links(a)[0]["state"] == "up")
    assert call(a, "DELETE", "/v1/links/east") == (204, None)
    until(lambda: links(a) == links(b) == [])
    assert links(a.crash()) == []


@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        ({}, "needs a url"),
        ({"url": 1}, "url"),
        ({"url": "x"}, "weir://HOST:PORT"),
        ({"uri": "x"}, "uri"),
        ([], "object"),
    ],
)
def test_a_bad_link_is_not_added(weir, body, complaint):
    status, reply = call(weir, "PUT", "/v1/links/l", body)
    assert (status, links(weir)) == (400, [])
    assert complaint in reply["message"]


def test_links_follow_a_reload_and_the_unchanged_stay_connected(new_weir, tmp_path):
    b, file = new_weir().start(), tmp_path / "weir.ini"
    stays, goes, comes = (f"[link.{name}]\nurl = {link_to(b)[1].url}\n" for name in ("stays", "goes", "comes"))
    file.write_text(stays + goes)
    a = new_weir().start(f"--config={file}")
    until_up(a, 2)
    assert call(a, "DELETE", "/v1/links/stays")[0] == 409
    file.write_text(stays + comes)
    a.process.send_signal(signal.SIGHUP)
    until(lambda: {link["name"]: link["state"] for link in links(b)} == {"stays": "up", "comes": "up"})
    assert get(a, "/v1/links/stays")["connections"] == 1
    assert "restart" not in a.log


def test_the_network_and_the_metrics_show_who_is_where(new_weir):
    a, b, c = Network(new_weir, "a-b b-c")
    subscriber = stomp(c).subscribe("/topic/t")
    until_wanted(a, "t")
    stomp(a).send("/topic/t", "x", "y")
    subscriber.bodies(2)
    ids = [get(weir, "/v1/network")["id"] for weir in (a, b, c)]
    assert sorted(get(a, "/v1/network")["brokers"], key=lambda broker: broker["hops"]) == [
        {"id": ids[1], "name": "b", "hops": 1, "via": ids[0]},
        {"id": ids[2], "name": "c", "hops": 2, "via": ids[1]},
    ]
    assert [(demand["origin"], demand["hops"]) for demand in demands(a)] == [(ids[2], 2)]
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"http://127.0.0.1:{a.port('http')}/metrics") as reply:
        metrics = reply.read().decode().splitlines()
    assert 'weir_link_sent_messages_total{link="b"} 2' in metrics
    assert 'weir_link_up{link="b"} 1' in metrics


def test_the_dashboard_draws_the_network(new_weir):
    c = new_weir().start("network.name=<b>far</b>")
    b = new_weir().start(*link_to(c)[0])
    a = new_weir().start(*link_to(b, "b")[0], *link_to(new_weir(), "lost")[0])
    stomp(c).subscribe("/topic/t")
    until_wanted(a, "t")
    in_chromium("dashboard/links.js", url=f"http://127.0.0.1:{a.port('http')}")


def test_the_command(new_weir):
    b, a = new_weir().start("network.name=far"), new_weir().start()

    def command(*words):
        result = run("links", *words, f"--url=http://127.0.0.1:{a.port('http')}")
        return result.stdout + result.stderr

    assert command("add", "east", link_to(b)[1].url, "--conduit=on", "--one-way") == ""
    stomp(b).subscribe("/queue/jobs")
    until_wanted(a, "jobs")
    assert command().splitlines()[1].split()[:5] == ["east", "out", "far", "up", "on"]
    assert json.loads(command("--json"))["duplex"] is False
    assert command("demand", "east").splitlines()[1].split()[:5] == ["queue", "default", "jobs", "default", "1"]
    assert command("discard") == "discarded 0 messages\n"
    assert command("remove", "east") == ""
    assert command("remove", "east") == "weir: there is no link 'east'\n"


@pytest.fixture
def nowhere():
    """The option for a broker that is not there."""
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        yield f"--url=http://127.0.0.1:{deaf.getsockname()[1]}"


XML = """<?xml version="1.0"?>
<beans xmlns="http://www.springframework.org/schema/beans">
  <broker xmlns="http://activemq.apache.org/schema/core" brokerName="a">
    <networkConnectors>
      <!-- <networkConnector name="old" uri="static:(tcp://old:61616)"/> -->
      <networkConnector name="T:hub" uri="static:(tcp://b:61616,ssl://c:61617?verify=1)" networkTTL="3" duplex="true">
        <excludedDestinations><queue physicalName="&gt;"/></excludedDestinations>
      </networkConnector>
      <networkConnector name="Q" uri="masterslave:(tcp://b:61616, nio://b:61618)" conduitSubscriptions="false"
          userName="system" password="manager">
        <dynamicallyIncludedDestinations>
          <queue physicalName="jobs.*,mail"/><topic physicalName="a&#10;[store]"/>
        </dynamicallyIncludedDestinations>
        <staticallyIncludedDestinations><queue physicalName="always"/></staticallyIncludedDestinations>
      </networkConnector>
      <networkConnector uri="multicast://default"/>
      <networkConnector name="nested" uri="static:(failover:(tcp://d:61616,tcp://e:61616)?randomize=false,tcp://f:${p})"/>
    </networkConnectors>
  </broker>
</beans>
"""

SETTINGS = """[link.T-hub]
url = weir://b:7401
conduit = on
duplex = true
hops = 3
exclude = queue:>
[link.T-hub-2]
url = weir+tls://c:7411
conduit = on
duplex = true
hops = 3
exclude = queue:>
[link.Q]
url = weir://b:7401, weir://b:7403
conduit = off
duplex = false
hops = 1
include = queue:jobs.*, queue:mail, queue:always
[link.nested]
url = weir://d:7401, weir://e:7401
conduit = on
duplex = false
hops = 1
"""


@pytest.mark.parametrize(
    "saved",
    [XML.encode(), XML.replace("\n", "\r\n").encode("utf-8-sig"), XML.encode("utf-16")],
    ids=["plain", "windows", "utf-16"],
)
def test_importing_activemqs_connectors(tmp_path, nowhere, saved):
    (tmp_path / "activemq.xml").write_bytes(saved)
    result = run("import", nowhere, tmp_path / "activemq.xml")
    lines = result.stdout.splitlines()
    assert [line for line in lines if line and line[0] != ";"] == SETTINGS.splitlines()
    assert [line.split(": ")[1] for line in lines if line.startswith("; not carried over")] == [
        "userName",
        "password",
        "topic a?[store]",
        "staticallyIncludedDestinations",
        "the address multicast://default",
        "the options ?randomize=false",
        "the address tcp://f:${p}",
    ]
    assert "manager" not in result.stdout


@pytest.mark.parametrize(("is_static", "included"), [("true", ["include = queue:a, queue:b"]), ("false", [])])
def test_a_static_bridge_carries_only_what_it_names(tmp_path, nowhere, is_static, included):
    (tmp_path / "file").write_text(
        f'<q:broker xmlns:q="urn:q"><q:networkConnector uri="static:tcp://b:61616" staticBridge="{is_static}">'
        '<q:staticallyIncludedDestinations><q:queue physicalName="a , b"/></q:staticallyIncludedDestinations>'
        "</q:networkConnector></q:broker>"
    )
    lines = run("import", nowhere, tmp_path / "file").stdout.splitlines()
    assert lines[0] == "[link.bridge]"
    assert [line for line in lines if line.startswith("include")] == included


def test_imported_settings_link(new_weir, tmp_path, nowhere):
    b, file = new_weir().start(), tmp_path / "file"
    file.write_text('<broker><networkConnector name="l" uri="static:tcp://127.0.0.1:61616"/></broker>')
    file.write_text(run("import", nowhere, file).stdout.replace("weir://127.0.0.1:7401", link_to(b)[1].url))
    until_up(new_weir().start(f"--config={file}"))


@pytest.mark.parametrize(
    ("text", "complaint"), [("<broker>\n<a></broker>", "line 2"), ("<html/>", "no ActiveMQ broker")]
)
def test_bad_xml_is_refused(tmp_path, nowhere, text, complaint):
    (tmp_path / "file").write_text(text)
    assert complaint in refusal("import", nowhere, tmp_path / "file")

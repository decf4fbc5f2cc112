"""Three real processes and real clients. tests/cluster_sim covers the orders of events that these cannot reach."""

import contextlib
import http.client
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import linking
import pulsar_clients
import pytest
import redis
import stomp_clients
from amqp_clients import channel
from certificates import Authority
from harness import MIB, PATIENCE, Disk, Weir, refusal, run, until
from mqtt_clients import Bare, Paho, Will
from nodes import Cluster, Node
from resp import Error, Wire, client, encode, wire
from websocket_client import Socket


@pytest.fixture
def new_cluster(tmp_path):
    with contextlib.ExitStack() as stack:

        def make(count=3, name="cluster"):
            (tmp_path / name).mkdir()
            cluster = Cluster(tmp_path / name, count)
            stack.callback(shutil.rmtree, cluster.folder)
            stack.callback(lambda: print(*(f"node {node.id}:\n{node.log}" for node in cluster.nodes)))
            return stack.enter_context(contextlib.closing(cluster))

        yield make


@pytest.fixture
def cluster(new_cluster):
    return new_cluster().start()


def fail_over(cluster):
    """Kills the leader, and returns it with its heir."""
    old = cluster.leader()
    old.kill()
    return old, cluster.leader()


def fill(node, count, size=10):
    pipe = client(node).pipeline(transaction=False)
    for number in range(count):
        pipe.xadd("s", {"n": number, "pad": b"x" * size})
    pipe.execute()


def stored(node):
    return [int(fields["n"]) for _, fields in client(node).xrange("s")]


def command(node, *words):
    return run("cluster", *words, f"--url=http://127.0.0.1:{node.port('http')}")


def change(node, *words):
    """The cluster makes one change at a time."""

    def is_done():
        result = command(node, *words)
        assert result.returncode == 0 or "try again" in result.stderr, result
        return result.returncode == 0

    until(is_done)


def lead_from(cluster, node):
    change(cluster.leader(), "transfer", node.id)
    assert node.leads()
    return node


def test_every_protocol_works_through_a_follower_and_its_state_outlives_the_leader(cluster):
    node = cluster.followers()[0]
    r = client(node)
    fill(node, 3)
    r.xgroup_create("s", "g", "0")
    r.xreadgroup("g", "c", {"s": ">"}, count=2)
    r.hset("h", "field", "value")
    ch = channel(node)
    ch.confirm_delivery()
    ch.queue_declare("q", durable=True)
    ch.exchange_declare("e", "topic", durable=True)
    ch.queue_bind("q", "e", "a.*")
    ch.basic_publish("e", "a.b", b"held")
    assert ch.basic_get("q")[2] == b"held"
    stomp_clients.stomp(node).do("SEND", b"stomp", destination="/queue/from-stomp")
    Paho(node).send("kept", b"retained", retain=True)
    assert node.ask("/v1/topics/from-http/messages", "POST", {"http": 1})[0] in (200, 201)

    fail_over(cluster)
    until(lambda: node.ask("/healthz")[0] == 200)
    r = client(node)
    assert stored(node) == [0, 1, 2]
    assert [entry["times_delivered"] for entry in r.xpending_range("s", "g", "-", "+", 10)] == [1, 1]
    assert r.hgetall("h") == {"field": "value"}
    ch = channel(node)
    ch.confirm_delivery()
    ch.basic_publish("e", "a.c", b"routed")
    method, _, body = ch.basic_get("q")
    assert (body, method.redelivered) == (b"held", True)
    assert ch.basic_get("q")[2] == b"routed"
    assert ch.basic_get("from-stomp")[2] == b"stomp"
    assert r.xlen("from-http") == 1
    assert Paho(node).listen("kept").take().payload == b"retained"


def test_a_pulsar_lookup_over_http_gives_the_ports_of_the_host_that_was_asked(cluster):
    for node in cluster.nodes:
        status, found = node.ask("/lookup/v2/topic/persistent/public/default/t")
        assert (status, found["brokerUrl"], found["brokerUrlTls"]) == (
            200,
            f"pulsar://127.0.0.1:{node.port('pulsar')}",
            f"pulsar+ssl://127.0.0.1:{node.port('pulsar+tls')}",
        )


def test_a_pulsar_client_carries_on_by_itself_and_its_resends_are_not_stored_twice(new_cluster):
    cluster = new_cluster().start("pulsar.deduplication=true")
    hosts = ",".join(f"127.0.0.1:{node.port('pulsar')}" for node in cluster.nodes)
    pc = cluster.nodes[0].own(pulsar_clients.Client(f"pulsar://{hosts}", logger=pulsar_clients.QUIET))
    consumer = pulsar_clients.subscribe(pc)
    producer = pc.create_producer("t", producer_name="p", send_timeout_millis=0, block_if_queue_full=True)
    for number in range(500):
        producer.send_async(b"%d" % number, None)
    cluster.leader().kill()
    pulsar_clients.send(producer, range(500, 1000))
    seen = {}
    while 999 not in seen.values():
        message = consumer.receive(PATIENCE * 1000)
        seen[str(message.message_id())] = int(message.data())
    assert list(seen.values()) == list(range(1000))


def test_without_a_quorum_nothing_is_acknowledged_and_healthz_says_so(cluster):
    leader, followers = cluster.leader(), cluster.followers()
    r = client(leader)
    r.ping()
    for node in followers:
        node.pause()
    with pytest.raises((redis.ConnectionError, redis.exceptions.ClusterDownError)):
        r.set("k", "v")
    status, text = leader.ask("/healthz")
    assert (status, "quorum" in text) == (503, True)
    assert leader.view()["leader"] is None
    for node in followers:
        node.resume()
    cluster.settle()
    assert client(leader).set("k", "w")


def test_sigterm_hands_over_the_lead_first(new_cluster):
    cluster = new_cluster().start("cluster.election_timeout=1s")
    old = cluster.leader()
    term = old.view()["term"]
    fill(old, 10)
    old.stop()
    (new,) = [node for node in cluster.running if node.leads()]
    assert new.view()["term"] == term + 1
    assert stored(new) == list(range(10))


def test_all_nodes_killed_at_once_keep_what_was_acknowledged(cluster):
    fill(cluster.leader(), 1000)
    for node in cluster.nodes:
        node.kill()
    for node in cluster.nodes:
        node.start()
    assert stored(cluster.leader()) == list(range(1000))


@pytest.mark.parametrize("mishap", ["behind", "wiped", "damaged"])
def test_a_node_gets_a_whole_copy_again(new_cluster, mishap):
    cluster = new_cluster().start("store.checkpoint_size=1MiB")
    leader, node = cluster.leader(), cluster.followers()[0]
    fill(leader, 50, MIB // 8)
    until(lambda: node.files("pack-*") and "checkpoints_total 0" not in node.ask("/metrics")[1])
    node.stop()
    if mishap == "wiped":
        node.wipe()
    if mishap == "damaged":
        with node.files("pack-*")[0].open("r+b") as pack:
            pack.seek(100_000)
            pack.write(b"damage")
        assert run("check", node.data).returncode == 1
    for _ in range(12 if mishap == "behind" else 1):
        fill(leader, 10, MIB // 8)
    expected = stored(leader)
    node.start()
    until(lambda: mishap != "damaged" or node.log.count("fetched a copy") == 2)
    cluster.settle()
    assert stored(lead_from(cluster, node)) == expected


def test_a_single_broker_becomes_a_cluster_and_back(new_cluster):
    cluster = new_cluster()
    last = cluster.nodes[-1]
    fill(last.start(), 100)
    last.stop()
    cluster.start()
    assert stored(lead_from(cluster, cluster.nodes[0])) == list(range(100))
    fill(last, 1)
    cluster.settle()
    cluster.close()

    assert "belongs to a node of a cluster" in refusal("serve", f"--data={last.data}")
    (last.data / "cluster").unlink()
    Weir.start(last, "--sync=always")
    assert stored(last) == [*range(100), 0]
    last.stop()
    for node in cluster.nodes[:-1]:
        node.wipe()
    assert stored(lead_from(cluster.start(), cluster.nodes[1])) == [*range(100), 0]


def test_three_nodes_grow_to_five_and_shrink_again(cluster):
    fill(cluster.leader(), 10)
    for number in (4, 5):
        node = Node(cluster.folder / f"node-{number}", number)
        cluster.nodes.append(node)
        change(cluster.nodes[0], "add", node.peer)
        node.start(*cluster.settings(node))
        cluster.settle()
    lead_from(cluster, cluster.nodes[4])
    for node in cluster.nodes[:2]:
        node.kill()
    fill(cluster.nodes[2], 1)
    assert "no quorum" in command(cluster.leader(), "remove", 3).stderr
    for number in (1, 2):
        change(cluster.leader(), "remove", number)
    table = [line.split() for line in command(cluster.nodes[2], "status").stdout.splitlines()[1:-1]]
    assert [(row[0], row[2]) for row in table] == [("3", "follower"), ("4", "follower"), ("5", "leader")]
    change(cluster.nodes[2], "remove", 5)
    assert [node["id"] for node in cluster.leader().view()["nodes"]] == [3, 4]
    assert stored(cluster.leader()) == [*range(10), 0]


def test_a_node_with_another_secret_is_refused(new_cluster):
    cluster = new_cluster()
    *members, stranger = cluster.nodes
    for node in members:
        node.start(*cluster.settings(node), "cluster.secret=open sesame")
    stranger.start(*cluster.settings(stranger), "cluster.secret=open barley")
    until(lambda: "secret" in stranger.log and "secret" in members[0].log)
    assert stranger.ask("/healthz")[0] == 503
    assert "sesame" not in stranger.log + members[0].log


def test_a_folder_of_another_cluster_or_another_node_is_refused(new_cluster):
    ours, theirs = new_cluster().start(), new_cluster(name="other").start()
    fill(ours.leader(), 3)
    theirs.close()
    node = ours.nodes[2]
    node.stop()
    line = refusal("serve", f"--data={theirs.nodes[0].data}", f"--port-offset={node.offset}", *node.options)
    assert "is the folder of node 1, but cluster.id is 3" in line
    node.data = theirs.nodes[2].data
    node.start()
    until(lambda: "another cluster" in node.log)
    assert node.ask("/healthz")[0] == 503
    assert stored(ours.leader()) == [0, 1, 2]


def test_peers_and_relayed_clients_use_tls(new_cluster, tmp_path):
    authority = Authority(tmp_path, "authority")
    settings = [*authority.issue("node").settings, f"tls.ca={authority.certificate}", "cluster.tls=true"]
    node = new_cluster().start(*settings).followers()[0]
    r = redis.Redis("localhost", node.port("redis+tls"), ssl=True, ssl_ca_certs=authority.certificate)
    assert node.own(r).set("k", "v")
    Socket(node, context=authority.trusted()).connect()
    url = f"--url=https://localhost:{node.port('http+tls')}"
    assert run("pub", "q", "hello", url, f"--ca-file={authority.certificate}").returncode == 0
    assert client(node).xlen("q") == 1


def https_get(node, context, path):
    connection = node.own(http.client.HTTPSConnection("localhost", node.port("http+tls"), context=context))
    connection.request("GET", path)
    return connection.getresponse()


def test_a_follower_says_why_it_cannot_pass_a_request_on(new_cluster, tmp_path):
    authority = Authority(tmp_path, "authority")
    node = new_cluster().start(*authority.issue("node").settings).followers()[0]
    reply = https_get(node, authority.trusted(), "/v1/topics")
    assert (reply.status, b"cannot reach the leader" in reply.read()) == (503, True)
    assert "cannot pass clients on to the leader's http+tls port" in node.log


def test_a_follower_does_not_lend_its_certificate_to_a_client(new_cluster, tmp_path):
    authority = Authority(tmp_path, "authority")
    trust = [f"tls.{key}={authority.certificate}" for key in ("ca", "client_ca")]
    cluster = new_cluster().start(*authority.issue("node").settings, *trust, "tls.client_certificate_optional=true")
    reply = https_get(cluster.followers()[0], authority.trusted(), "/v1/topics")
    assert reply.status == 307
    assert reply.headers["Location"] == f"https://127.0.0.1:{cluster.leader().port('http+tls')}/v1/topics"


def exchange(node, door, data):
    """Sends all, half-closes, and returns all that comes back."""
    connection = node.own(Wire(node.port(door)))
    connection.write(data)
    connection.socket.shutdown(socket.SHUT_WR)
    return connection.rest()


def test_a_client_that_half_closes_gets_its_answers_through_a_follower(cluster):
    node = cluster.followers()[0]
    assert exchange(node, "redis", encode("SET", "k", b"x" * 100) * 30_000) == b"+OK\r\n" * 30_000
    for start in (b"", b"\r\n"):
        post = start + b"POST /v1/topics/t/messages HTTP/1.1\r\nContent-Length: 1\r\n\r\nx"
        assert exchange(node, "http", post).startswith(b"HTTP/1.1 20")
    until(lambda: node.ask("/v1/status")[1]["connections"] <= 2)  # Its own, before and after the first line.


def test_a_followers_own_broker_never_gets_a_second_request(cluster):
    node = cluster.followers()[0]
    check = b"GET /healthz HTTP/1.0\r\nConnection: keep-alive\r\n\r\n"
    replies = exchange(node, "http", check + b"POST /v1/topics/t/messages HTTP/1.0\r\nContent-Length: 1\r\n\r\nx")
    assert (replies.count(b"HTTP/1.1 "), b"Connection: close" in replies) == (1, True)
    assert client(lead_from(cluster, node)).xlen("t") == 0


def test_large_messages_and_backups_pass_through_a_follower(new_cluster, new_weir, tmp_path):
    cluster = new_cluster().start("cluster.election_timeout=5s")  # The message must cross within it.
    node, value = cluster.followers()[0], bytes(range(256)) * (MIB // 16)
    assert wire(node).calls(["SET", "k", value], "GET k") == ["OK", value]
    assert run("backup", tmp_path / "backup", f"--url=http://127.0.0.1:{node.port('http')}").returncode == 0
    single = new_weir()
    assert run("restore", tmp_path / "backup", single.data).returncode == 0
    assert wire(single.start()).call("GET k") == value


def bytes_on_their_way_to(port):
    rows = (line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:])
    return sum(int(row[4].split(":")[0], 16) for row in rows if row[2].endswith(f":{port:04X}"))


def test_what_a_follower_could_not_deliver_does_not_reach_the_leader_later(cluster):
    leader, writer = cluster.leader(), wire(cluster.followers()[0])
    assert writer.call("PING") == "PONG"
    leader.pause()
    writer.send(["SET", "k", b"x" * 4 * MIB])
    assert writer.rest() == b""
    until(lambda: bytes_on_their_way_to(leader.port("redis")) == 0)


def test_guest_cannot_pass_for_local_by_way_of_a_follower(new_cluster, tmp_path):
    (tmp_path / "password").write_text("guest")
    cluster = new_cluster(1)
    (node,) = cluster.nodes
    node.start(
        *cluster.settings(node), "server.bind=0.0.0.0", "auth.user=guest", f"auth.password_file={tmp_path}/password"
    )
    assert isinstance(wire(node).call("AUTH guest guest"), Error)
    assert "guest is not for a cluster" in node.log


def test_a_follower_does_not_call_the_leader_on_loopback_if_it_has_another_address(new_cluster):
    others = [word for word in subprocess.check_output(["hostname", "-I"], text=True).split() if "." in word]
    if not others:
        pytest.skip("this machine has only loopback")
    cluster = new_cluster()
    for node in cluster.nodes:
        node.host, node.login = "localhost", ("admin", "only for this test")
    cluster.start(f"server.bind=127.0.0.1,{others[0]}", "auth.user=admin", "auth.password=only for this test")
    r = client(cluster.followers()[0], username="admin", password="only for this test")
    assert r.client_info()["laddr"].startswith(f"{others[0]}:")


def test_a_follower_frees_the_collections_that_are_deleted(cluster):
    r, node = client(cluster.leader()), cluster.followers()[0]

    def memory():
        return node.ask("/v1/status")[1]["memory"]["used_bytes"]

    before = memory()
    for _ in range(4):
        r.rpush("list", *["x" * 2000] * 2000)
        r.delete("list")
    cluster.settle()
    until(lambda: memory() < before + 8 * MIB)


def test_a_stopped_script_is_answered_and_undone_on_every_node(new_cluster):
    cluster = new_cluster().start("redis.script_timeout=50ms")
    old = cluster.leader()
    assert client(old).set("k", "before")
    assert "was stopped" in wire(old).call("EVAL", "redis.call('set', 'k', 'after') while true do end", 0)
    cluster.settle()
    assert [client(lead_from(cluster, node)).get("k") for node in cluster.nodes] == ["before"] * 3


def test_sessions_expiry_and_links_go_on_under_the_next_leader(cluster, new_weir):
    node, other = cluster.followers()[0], new_weir()
    other.start(f"link.l.url=weir://127.0.0.1:{node.port('network')}")
    worker = stomp_clients.stomp(other).subscribe("/queue/jobs")
    stomp_clients.stomp(node).send("/queue/jobs", "before")
    assert worker.bodies(1) == ["before"]
    session = {"name": "device", "clean": False}
    Bare(node, 4).connect(**session, will=Will("gone", b"will")).subscribe("news", 1)
    Bare(node).connect().publish("news", b"kept")
    channel(node).queue_declare("mine", exclusive=True)
    client(node).set("brief", 1, px=100)

    fail_over(cluster)
    until(lambda: node.ask("/healthz")[0] == 200 and node.view())
    stomp_clients.stomp(node).send("/queue/jobs", "after")
    assert worker.bodies(1) == ["after"]
    until(lambda: linking.backlog(cluster.leader(), "jobs") == 0)
    device = Bare(node, 4).connect(**session)
    assert (device.is_resumed, device.take().body) == (True, b"kept")
    assert node.ask("/v1/topics/mine")[0] == 404
    until(lambda: client(node).dbsize() == 0)


def test_one_low_disk_stops_nothing_and_two_refuse_new_messages(new_cluster):
    cluster = new_cluster()
    disks = {node: Disk(node, cluster.folder / f"shim-{node.id}") for node in cluster.nodes}
    old = cluster.start().leader()

    def takes(node):
        return node.ask("/v1/topics/t/messages", "POST", {}, timeout=1)[0] in (200, 201)

    disks[old].set("low-space")
    until(lambda: takes(cluster.nodes[1]) and not old.leads())
    new = cluster.leader()
    (third,) = set(cluster.nodes) - {old, new}
    disks[third].set("low-space")
    until(lambda: new.ask("/v1/topics/t/messages", "POST", {})[0] == 507)
    assert "disk low" in command(new, "status").stdout
    assert new.ask("/v1/topics/t", "DELETE")[0] in (200, 204)
    for disk in disks.values():
        disk.release()
    until(lambda: takes(new))
    cluster.settle()


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        (["cluster.id=1"], "needs both cluster.id and cluster.peers"),
        (["cluster.id=2", "cluster.peers=1@127.0.0.1:1"], "must list this node too"),
        (["cluster.id=1", "cluster.peers=127.0.0.1:1"], "cluster.peers: "),
        (["cluster.id=1", "cluster.peers=1@127.0.0.1:1", "store.sync=off"], "store.sync = always"),
        (["cluster.id=1", "cluster.peers=1@127.0.0.1:1", "cluster.tls=true"], "needs tls.certificate"),
    ],
)
def test_bad_settings_are_refused(tmp_path, settings, cause):
    assert cause in refusal("serve", f"--data={tmp_path}/data", *(f"--set={setting}" for setting in settings))


def test_the_drill_passes(tmp_path):
    drill = [sys.executable, Path(__file__).with_name("drill.py"), tmp_path / "drill"]
    result = subprocess.run(drill, capture_output=True, text=True)
    assert [line.split()[0] for line in result.stdout.splitlines()[:6]] == ["PASS"] * 6, result


def test_a_leader_whose_disk_hangs_hands_over(new_cluster):
    cluster = new_cluster()
    old, node = cluster.nodes[:2]
    disk = Disk(old, cluster.folder / "shim")
    lead_from(cluster.start("cluster.election_timeout=300ms"), old)
    disk.set("hold-sync")
    try:
        wire(old).send("SET k v")
        new = cluster.leader(among=cluster.nodes[1:])
        assert client(new).set("k", "w")
    finally:
        disk.release()
    cluster.settle()
    assert client(node).get("k") == "w"

"""Users, tokens, the ways round a right, and what holds before a login."""

import base64
import contextlib
import hashlib
import json
import os
import re
import signal
import socket
import subprocess
import time

import pika
import pulsar
import pytest
import redis
from access_clients import ROOT_USER, WITH_ROOT, As, Device, RefusedError, amqp_as, jwt, redis_as, stomp_as
from amqp_clients import Connection
from certificates import Authority, openssl
from harness import BUILD, PATIENCE, SANITIZERS, any_offset, refusal, until
from http_client import Api, events
from nodes import Cluster
from pulsar_clients import QUIET, Client
from resp import Wire, encode, wire

ALL = "read write configure"


@pytest.fixture
def weir(unstarted):
    return unstarted.start(*WITH_ROOT)


def logs_in(weir, login):
    return wire(weir).call("AUTH", login[0] or "anyone", login[1]) == "OK"


def logged_in(weir, login):
    client = wire(weir)
    assert client.call("AUTH", login[0] or "anyone", login[1]) == "OK"
    return client


def serve(weir, *settings):
    return refusal("serve", f"--data={weir.data}", f"--port-offset={any_offset()}", *(f"--set={s}" for s in settings))


def test_the_command_manages_users_that_outlast_a_crash_and_a_restart(unstarted):
    weir = unstarted.start()

    def command(*words, login="", input=None):
        environment = os.environ | SANITIZERS | {"WEIR_URL": f"http://{login}127.0.0.1:{weir.port('http')}"}
        done = subprocess.run([BUILD / "weir", *words], input=input, capture_output=True, text=True, env=environment)
        return done.stdout if done.returncode == 0 else f"failed: {done.stderr}"

    guest = wire(weir)
    assert guest.call("SUBSCRIBE c")
    assert "administrator" in command("user", "add", "boss", input="\ufeffs3cret\r\n")
    assert b"now has users" in guest.rest()
    assert "needs a login" in command("user", "list")
    boss = "boss:s3cret@"
    assert "no rights" in command("user", "add", "app", login=boss, input="first\n")
    assert "already" in command("user", "add", "app", login=boss, input="other\n")
    assert command("user", "grant", "app", "read,write", "orders.*", login=boss) == ""
    assert "no grant" in command("user", "grant", "app", "none", "order.*", login=boss)
    assert "no administrator" in command("user", "grant", "app", "admin", login="app:first@")
    token = None, command("token", "app", login=boss).strip()
    for again in (weir.crash, weir.restart):
        again()
        assert re.search(r"app +default +orders\.\* +read,write", command("user", "list", login=boss))
        assert logged_in(weir, token).call("ACL WHOAMI") == b"app"
    assert command("user", "passwd", "app", login=boss, input="second\n") == ""
    assert [logs_in(weir, login) for login in (("app", "first"), token, ("app", "second"))] == [False, False, True]
    assert "no administrator" in command("user", "remove", "boss", login=boss)
    assert command("user", "remove", "app", login=boss) + command("user", "remove", "boss", login=boss) == ""
    assert wire(weir).call("PING") == "PONG"
    assert "'boss' at 127.0.0.1" in weir.log
    assert "DELETE /v1/users/app" in weir.log
    assert "logged in as 'app', by token" in weir.log
    assert "as 'app': the password is wrong" in weir.log
    stored = b"".join(path.read_bytes() for path in weir.data.iterdir())
    assert not re.search(rb"s3cret|second", stored + weir.log.encode())
    assert token[1] not in weir.log
    assert {path.stat().st_mode & 0o077 for path in [weir.data, *weir.data.iterdir()]} == {0}


def test_a_network_address_needs_users_and_keeps_needing_them(unstarted, tmp_path):
    assert "weir user add" in serve(unstarted, "server.bind=0.0.0.0")
    config = tmp_path / "weir.conf"
    config.write_text("[auth]\nuser = root\npassword = first\n")
    weir = unstarted.start("server.bind=0.0.0.0", f"--config={config}")
    boss = As(weir, As(weir, ("root", "first")).add("boss", admin=True))
    As(weir, ("root", "first")).delete("/v1/users/boss")
    assert boss.request("GET", "/v1/status").status == 401
    config.write_text("")
    weir.process.send_signal(signal.SIGHUP)
    until(lambda: "reloaded" in weir.log)
    assert wire(weir).call("PING").startswith("NOAUTH")
    assert not logs_in(weir, ("root", "first"))
    assert Api(weir).request("POST", "/v1/users", {"name": "thief", "password": "x"}).status == 401


def test_secrets_come_from_files_and_the_environment(unstarted, tmp_path):
    path = tmp_path / "secret"
    identity = Authority(tmp_path, "ca").issue("broker")
    openssl("pkey", "-in", identity.key, "-aes256", "-passout", "pass:hunter2", "-out", tmp_path / "locked")
    path.write_bytes(b"\xef\xbb\xbfhunter 1\r\n")
    unstarted.env = {"KEY_PASSWORD": "hunter2"}
    tls = f"tls.certificate={identity.certificate}", f"tls.key={tmp_path}/locked", "tls.key_password_env=KEY_PASSWORD"
    weir = unstarted.start("auth.user=a", f"auth.password_file={path}", f"network.secret_file={path}", *tls)
    assert logs_in(weir, ("a", "hunter 1"))
    weir.stop()
    path.write_text("hunter3", encoding="utf-16")
    (tmp_path / "twice").write_text("[cluster]\nsecret = hunter4\nsecret = hunter5\n")
    lines = [
        serve(weir, "auth.user=a", f"auth.password_file={path}"),
        serve(weir, "link.x.secret_env=NOT_SET"),
        serve(weir, "auth.password=hunter6"),
        refusal("serve", f"--config={tmp_path}/twice"),
    ]
    for line, cause in zip(lines, ["UTF-8", "variable", "need each other", "twice"], strict=True):
        assert cause in line
        assert "hunter" not in line + weir.log


def test_tokens_that_others_signed(unstarted, tmp_path):
    key, private, public = bytes(range(32)), tmp_path / "private", tmp_path / "public"
    (tmp_path / "key").write_bytes(key)
    openssl("genrsa", "-out", private, 2048)
    openssl("rsa", "-in", private, "-pubout", "-out", public)
    weir = unstarted.start(*WITH_ROOT, f"auth.token_key_file={tmp_path}/key", f"auth.token_public_key={public}")
    As(weir).add("app")

    def rsa(data):
        return subprocess.check_output(["openssl", "dgst", "-sha256", "-sign", private], input=data)

    app, now = {"sub": "app"}, time.time()
    for token, is_good in [
        (jwt(app, key), True),
        (jwt(app | {"exp": now + 100, "nbf": now - 1}, rsa, "RS256"), True),
        (jwt(app, key[::-1]), False),
        (jwt(app, public.read_bytes()), False),
        (jwt(app, lambda _: b"", "none"), False),
        (jwt(app, lambda _: b""), False),
        (jwt(app | {"exp": now - 1}, key), False),
        (jwt(app | {"exp": "never"}, key), False),
        (jwt(app | {"nbf": now + 100}, key), False),
        (jwt({"sub": "nobody"}, key), False),
    ]:
        assert logs_in(weir, (None, token)) == is_good, token
    brief = logged_in(weir, (None, jwt(app | {"exp": time.time() + 1}, key)))
    assert b"token has expired" in brief.rest()


def rabbitmq_user(name, digest, **more):
    hashed = b"salt" + hashlib.new(digest, b"salt" + name.encode() + b"!").digest()
    algorithm = f"rabbit_password_hashing_{digest}"
    return {"name": name, "password_hash": base64.b64encode(hashed).decode(), "hashing_algorithm": algorithm} | more


def test_rabbitmqs_users_log_in_with_their_permissions(unstarted):
    weir = unstarted.start()
    users = [
        rabbitmq_user("a", "sha256", tags="administrator"),
        rabbitmq_user("b", "sha512"),
        rabbitmq_user("c", "md5"),
    ]
    permission = {"user": "b", "vhost": "shop", "configure": "^b\\.", "write": "^amq\\.default$", "read": "^b\\."}
    definitions = {"users": users, "permissions": [permission], "queues": [{"name": f"q{i}"} for i in range(300)]}
    report = Api(weir).post("/api/definitions", definitions)
    assert [each["name"] for each in report["skipped"]] == ["c"]
    assert report["imported"]["queues"] == 300
    ch = amqp_as(weir, ("b", "b!"), "shop")
    ch.queue_declare("b.q")
    ch.basic_publish("", "b.q", b"x")
    assert ch.basic_get("b.q")[2] == b"x"
    with pytest.raises(pika.exceptions.ChannelClosedByBroker, match="403"):
        ch.queue_declare("c.q")
    with pytest.raises(pika.exceptions.ProbableAccessDeniedError, match="530"):
        amqp_as(weir, ("b", "b!"))
    assert not logs_in(weir, ("b", "a!"))
    shown = [As(weir, ("a", "a!")).get(path) for path in ("/api/definitions", "/v1/users")]
    assert "hash" not in json.dumps(shown)


def test_a_certificate_is_a_login(unstarted, tmp_path):
    authority = Authority(tmp_path, "ca")
    weir = unstarted.start(*WITH_ROOT, *authority.issue("broker").settings, f"tls.client_ca={authority.certificate}")
    As(weir).add("app", {"q": ALL})

    def connect(name):
        options = {"ssl_options": pika.SSLOptions(authority.trusted(authority.issue(name)), "localhost")}
        options["credentials"] = pika.credentials.ExternalCredentials()
        return weir.own(Connection(pika.ConnectionParameters("127.0.0.1", weir.port("amqp+tls"), **options)))

    connect("app").channel().queue_declare("q")
    with pytest.raises(pika.exceptions.ProbableAuthenticationError):
        connect("stranger")


@pytest.mark.parametrize(
    ("granted", "allowed", "refused"),
    [
        ("a.*", ["a/#", "a/+", "a/b/c", "a"], ["#", "+/b", "ab/#", "+"]),
        ("a.*.t", ["a/+/t", "a/b/t"], ["a/#", "a/+/+", "a/t"]),
        ("a.?", ["a/b"], ["a/+", "a/#"]),
    ],
)
def test_a_wildcard_must_lie_within_a_grant(weir, root, granted, allowed, refused):
    device = Device(weir, root.add("app", {granted: "read"}))
    for topic in allowed:
        device.listen(topic)
    for topic in refused:
        with pytest.raises(RefusedError):
            device.listen(topic)


def test_listings_and_wildcards_show_only_what_may_be_read(weir, root):
    login = root.add("app", {"own.*": ALL, "Consumer.*": ALL})
    for name in ("own.q", "hidden.q"):
        root.publish(name, name)
        root.put(f"/v1/exchanges/{name}", {})
        redis_as(weir, ROOT_USER).set(f"{name}.key", 1)
    root.put("/v1/namespaces/hidden")
    logged_in(weir, ROOT_USER).call("SUBSCRIBE hidden.c")
    app, r = As(weir, login), redis_as(weir, login)
    paths = "/v1/topics /v1/exchanges /metrics /api/queues /api/exchanges /admin/v2/persistent/public/default"
    for path in paths.split():
        assert b"own.q" in (shown := app.request("GET", path).body), path
        assert b"hidden" not in shown, path
    assert "hidden" not in str([app.get("/v1/namespaces"), app.get("/api/vhosts")])
    assert app.get("/v1/summary")["messages"] == 1
    assert (r.keys(), r.scan()[1], r.pubsub_channels()) == ([b"own.q.key"], [b"own.q.key"], [])
    assert {each["user"] for each in r.client_list()} == {"app"}
    assert r.client_kill_filter(user="root") == 0
    client = stomp_as(weir, login)
    client.subscribe("/queue/*.q")
    assert [message.body for message in client.arrived()] == [b"own.q"]
    assert "no read right" in client.answer("SUBSCRIBE", id="v", destination="Consumer.a.VirtualTopic.x")["message"]


def test_a_request_is_answered_on_a_queue_that_no_grant_names(weir, root):
    asker, server = amqp_as(weir, root.add("asker", {"rpc": "write"})), amqp_as(weir, root.add("rpc", {"rpc": ALL}))
    replies = asker.queue_declare("", exclusive=True).method.queue
    server.basic_publish("", replies, b"answer")
    assert asker.basic_get(replies)[2] == b"answer"
    with pytest.raises(pika.exceptions.ChannelClosedByBroker, match=r"406.*user_id"):
        asker.basic_publish("", "rpc", b"", pika.BasicProperties(user_id="root"))


def test_taking_a_right_ends_what_is_open_and_giving_one_does_not(weir, root):
    login = root.add("app", {"a.*": ALL, "b.*": ALL})
    subscriber, blocked, stomp, ch = (
        logged_in(weir, login),
        logged_in(weir, login),
        stomp_as(weir, login),
        amqp_as(weir, login),
    )
    subscriber.call("SUBSCRIBE a.c")
    blocked.write(encode("XREAD", "BLOCK", 0, "STREAMS", "a.s", "$"))
    stomp.subscribe("/topic/a.c")
    device = Device(weir, login, "d", 4, will="a/will", lasts=True).listen("a/#").listen("b/#")
    stream = events(weir, "/v1/channels/a.c/events", {"Authorization": f"Bearer {root.token('app')[1]}"})
    witness = logged_in(weir, ROOT_USER)
    witness.call("SUBSCRIBE a.will b.last")
    witness.read()
    root.grant("app", "read", "c")
    root.post("/v1/channels/a.c/messages", "before")
    assert (subscriber.read()[2], stomp.message().body, next(stream)["data"]["body"]) == (
        b"before",
        b"before",
        "before",
    )
    assert device.take() == "a/c"

    root.grant("app", "", "a.*")
    for channel in ("a.c", "b.last"):
        Device(weir, ROOT_USER).send(channel.replace(".", "/"), "after")
    for client in (subscriber, blocked, stomp):
        assert b"right was taken" in (rest := client.rest())
        assert b"after" not in rest
    with pytest.raises(pika.exceptions.ConnectionClosedByBroker, match="320"):
        ch.connection.sleep(PATIENCE)
    assert list(stream) == []
    assert witness.read()[1] == b"b.last"
    assert Device(weir, login, "d", 4, lasts=True).take() == "b/last"


def test_another_users_session_cannot_be_taken_over(weir, root):
    owner, thief = root.add("owner", {"a.*": ALL}), root.add("thief", {"b.*": ALL})
    Device(weir, owner, "d", 4, lasts=True).listen("a/#").close()
    durable = {"id": "s", "activemq__subscriptionName": "n"}
    stomp_as(weir, owner, client_id="c").subscribe("/topic/a.x", **durable).leave()
    Device(weir, ROOT_USER).send("a/x")
    Device(weir, thief, "d", 4).close()
    client = stomp_as(weir, thief, client_id="c")
    assert "no read right" in client.answer("UNSUBSCRIBE", **durable)["message"]
    assert Device(weir, owner, "d", 4, lasts=True).take() == "a/x"


def test_a_users_namespace_is_where_its_stomp_and_mqtt_clients_go(weir, root):
    login = root.add("app", {"*": ALL}, namespace="shop")
    stomp_as(weir, login).send("/queue/q", "x")
    assert root.drain("q", namespace="shop") == ["x"]
    with pytest.raises(redis.exceptions.NoPermissionError):
        redis_as(weir, login).xadd("q", {"a": 1})


def test_a_link_needs_a_secret_once_there_are_users(weir, new_weir):
    caller = new_weir().start(f"link.x.url=weir://127.0.0.1:{weir.offset + 7401}")
    until(lambda: "network.secret" in caller.log)


def test_guesses_are_rationed_and_those_who_are_in_go_on(weir, root):
    login, other = root.add("app", {"*": ALL}), root.add("other")
    before = As(weir, login)
    before.get("/v1/status")
    crowd = [wire(weir) for _ in range(30)]
    for number, client in enumerate(crowd):
        client.write(encode("AUTH", "app", f"guess {number}"))
    assert all(client.read().startswith("WRONGPASS") for client in crowd)
    assert not logs_in(weir, (login[0], "one more"))
    assert weir.log.count("password is wrong") <= 11
    assert before.get("/v1/whoami")["name"] == "app"
    assert logs_in(weir, other)


def test_guesses_from_one_address_shut_out_no_other(weir, root):
    login = root.add("app")
    with contextlib.ExitStack() as stack:
        for number in range(200):
            guesser = socket.create_connection(("127.0.0.1", weir.port("redis")), source_address=("127.0.0.2", 0))
            stack.enter_context(guesser).sendall(encode("AUTH", "app", number))
        assert logs_in(weir, login)


def test_bytes_before_a_login_are_limited_but_not_those_behind_one(weir):
    talker = wire(weir)
    talker.write(b"*2\r\n$4\r\nAUTH\r\n$10000000\r\n" + b"x" * 200_000)
    assert talker.rest() == b""
    assert "too much before logging in" in weir.log
    hasty = wire(weir)
    hasty.write(encode("AUTH", *ROOT_USER) + encode("SET", "k", "x" * 1_000_000))
    assert hasty.reads(2) == ["OK", "OK"]
    assert As(weir, ("root", ROOT_USER[1])).publish("t", "x" * 1_000_000)["published"] == 1


@pytest.mark.parametrize("method", ["POST", "PUT", "GET"])
def test_http_sent_to_another_protocols_port_does_nothing(unstarted, method):
    weir = unstarted.start()
    body = b"\r\nXADD t * a b\r\n\0CONNECT\n\n\0SEND\ndestination:t\n\nx\0"
    for protocol in ("redis", "amqp", "pulsar", "stomp", "mqtt"):
        client = weir.own(Wire(weir.port(protocol)))
        client.write(f"{method} / HTTP/1.1\r\nHost: a\r\nContent-Length: {len(body)}\r\n\r\n".encode() + body)
        client.rest()
    assert Api(weir).get("/v1/status")["topics"] == 0


def test_a_websocket_takes_its_protocols_login(weir, root):
    login = root.add("app", {"a": "read"})
    with pytest.raises(RefusedError):
        Device(weir, None, over="websockets")
    with pytest.raises(RefusedError):
        Device(weir, login, over="websockets").listen("a").listen("b")


def test_pulsar_takes_a_certificate(unstarted, tmp_path):
    authority = Authority(tmp_path, "ca")
    weir = unstarted.start(*WITH_ROOT, *authority.issue("broker").settings, f"tls.client_ca={authority.certificate}")
    As(weir).add("app", {"t": "write"})
    options = {"authentication": pulsar.AuthenticationTLS(*authority.issue("app")), "logger": QUIET}
    url = f"pulsar+ssl://127.0.0.1:{weir.port('pulsar+tls')}"
    client = weir.own(Client(url, tls_trust_certs_file_path=authority.certificate, **options))
    client.create_producer("t").send(b"x")
    with pytest.raises(pulsar.AuthorizationError):
        client.subscribe("t", "s")


def test_a_clusters_users_outlive_its_leader(tmp_path):
    with contextlib.closing(Cluster(tmp_path)) as cluster:
        cluster.start()
        leader, followers = cluster.leader(), cluster.followers()
        Api(followers[0]).post("/v1/users", {"name": "boss", "password": "s3cret"})
        for node in followers:
            until(lambda node=node: Api(node).request("GET", "/v1/status").status == 401)
        leader.kill()
        until(lambda: any(As(node, ("boss", "s3cret")).get("/v1/status")["role"] == "leader" for node in followers))
        until(lambda: all(node.ask("/healthz")[0] == 200 for node in followers))
        for node in followers:
            assert wire(node).call("PING").startswith(("NOAUTH", "CLUSTERDOWN"))
            until(lambda node=node: logs_in(node, ("boss", "s3cret")))


def test_a_node_on_a_network_address_passes_nobody_to_a_leader_that_trusts_loopback(tmp_path):
    with contextlib.closing(Cluster(tmp_path)) as cluster:
        node = cluster.start().followers()[0]
        node.restart(*cluster.settings(node), "server.bind=0.0.0.0")
        until(lambda: "give all nodes the same settings" in str(wire(node).read()))

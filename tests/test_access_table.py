"""Every operation of every protocol: with no login, a wrong one, too few rights, and enough."""

import contextlib
import re

import pika
import pulsar
import pytest
import redis
from access_clients import ROOT_USER as ROOT
from access_clients import WITH_ROOT, As, Device, RefusedError, amqp_as, pulsar_as, redis_as, stomp_as
from harness import BUILD, Weir
from http_client import Api
from resp import wire

ALL = "read write configure"
USERS = {
    "other": {"own.*": ALL},
    "no-read": {"*": "write configure"},
    "no-write": {"*": "read configure"},
    "no-configure": {"*": "read write"},
    "owner": {"own.*": ALL, "it*": ALL},
}


@pytest.fixture(scope="module")
def weir(tmp_path_factory):
    with contextlib.closing(Weir(tmp_path_factory.mktemp("access") / "weir")) as weir:
        root = As(weir.start(*WITH_ROOT))
        weir.logins = {name: root.add(name, grants) for name, grants in USERS.items()}
        weir.tokens = {name: root.token(name) for name in USERS}
        yield weir


@pytest.fixture(autouse=True)
def things(weir):
    root = As(weir)
    for name in ("it", "own.q"):
        root.put(f"/v1/topics/{name}", {})
    for name in ("it.x", "own.x"):
        root.put(f"/v1/exchanges/{name}", {"type": "topic"})
    yield
    while weir.connections:
        weir.connections.pop().close()


def dead_letters_to(exchange, key=None):
    return {"x-dead-letter-exchange": exchange} | ({"x-dead-letter-routing-key": key} if key else {})


def stomp_do(command, **headers):
    def run(client):
        if (frame := client.answer(command, **headers)).command != "RECEIPT":
            raise RefusedError(f"{frame.command} {frame['message']}")

    return run


def http_do(method, path, body=None, **query):
    def run(api):
        api.send(method, path, body, **query)
        if (status := api.connection.getresponse().status) >= 300:
            raise RefusedError(f"HTTP {status}")

    return run


def redis_listens(how, name):
    def run(client):
        subscriber = client.pubsub()
        getattr(subscriber, how)(name)
        assert subscriber.get_message(timeout=30)["type"] == how

    return run


def amqp_publishes(exchange, key, **headers):
    return lambda ch: ch.basic_publish(exchange, key, b"x", pika.BasicProperties(headers=headers or None))


def stomp_subscribes(destination, **headers):
    return stomp_do("SUBSCRIBE", destination=destination, id="s", **headers)


# By protocol: how it connects, how it refuses a login and a right, and its operations with the right that each takes.
PROTOCOLS = {
    "redis": (
        redis_as,
        (redis.AuthenticationError, "Authentication required|invalid username-password|HELLO must"),
        (redis.ResponseError, "has no .* right"),
        {
            "XADD": ("write", lambda r: r.xadd("it", {"body": "x"})),
            "XRANGE": ("read", lambda r: r.xrange("it")),
            "XREAD": ("read", lambda r: r.xread({"own.s": 0, "it": 0})),
            "XGROUP": ("read", lambda r: r.xgroup_create("it", "group")),
            "SET": ("write", lambda r: r.set("it.key", 1)),
            "RENAME": (
                "write",
                lambda r: r.eval("redis.call('set', 'own.k', 1) redis.call('rename', 'own.k', 'it.k')", 0),
            ),
            "MULTI": ("write", lambda r: r.pipeline().rpush("it.list", 1).execute()),
            "EVAL, reading": ("read", lambda r: r.eval("return redis.call('xlen', 'it')", 0)),
            "EVAL, publishing": ("write", lambda r: r.eval("return redis.call('publish', 'it', 1)", 0)),
            "PUBLISH": ("write", lambda r: r.publish("it", "x")),
            "SUBSCRIBE": ("read", redis_listens("subscribe", "it")),
            "PSUBSCRIBE": ("read", redis_listens("psubscribe", "it.?[ab]*")),
            "SSUBSCRIBE": ("read", redis_listens("ssubscribe", "it")),
        },
    ),
    "amqp": (
        amqp_as,
        (pika.exceptions.ProbableAuthenticationError, "403.*ACCESS_REFUSED"),
        (pika.exceptions.ChannelClosedByBroker, "403.*ACCESS_REFUSED"),
        {
            "publish to a queue": ("write", amqp_publishes("", "it")),
            "publish to an exchange": ("write", amqp_publishes("it.x", "")),
            "publish to a channel": ("write", amqp_publishes("amq.topic", "it")),
            "publish by CC": ("write", amqp_publishes("", "own.q", CC=["it"])),
            "publish by BCC": ("write", amqp_publishes("amq.topic", "own.c", BCC=["it"])),
            "get": ("read", lambda ch: ch.basic_get("it")),
            "consume": ("read", lambda ch: ch.basic_consume("it", print)),
            "purge": ("read", lambda ch: ch.queue_purge("it")),
            "declare a queue": ("configure", lambda ch: ch.queue_declare("it.new")),
            "delete a queue": ("configure", lambda ch: ch.queue_delete("it.new")),
            "declare an exchange": ("configure", lambda ch: ch.exchange_declare("it.new")),
            "delete an exchange": ("configure", lambda ch: ch.exchange_delete("it.new")),
            "bind from an exchange": ("read", lambda ch: ch.queue_bind("own.q", "it.x", "k")),
            "bind from channels": ("read", lambda ch: ch.queue_bind("own.q", "amq.topic", "it.#")),
            "bind to a queue": ("write", lambda ch: ch.queue_bind("it", "own.x", "k")),
            "unbind": ("write", lambda ch: ch.queue_unbind("it", "own.x", "k")),
            "bind to an exchange": ("write", lambda ch: ch.exchange_bind("it.x", "own.x", "k")),
            "dead letters to a queue": (
                "write",
                lambda ch: ch.queue_declare("own.a", arguments=dead_letters_to("", "it")),
            ),
            "dead letters to an exchange": (
                "write",
                lambda ch: ch.queue_declare("own.b", arguments=dead_letters_to("it.x")),
            ),
            "dead letters from a queue": (
                "read",
                lambda ch: ch.queue_declare("it.c", arguments=dead_letters_to("own.x")),
            ),
            "an alternate": (
                "write",
                lambda ch: ch.exchange_declare("own.y", arguments={"alternate-exchange": "it.x"}),
            ),
        },
    ),
    "pulsar": (
        pulsar_as,
        ((pulsar.AuthenticationError, pulsar.ConnectError), ""),
        (pulsar.AuthorizationError, ""),
        {
            "produce": ("write", lambda client: client.create_producer("it").send(b"x")),
            "subscribe": ("read", lambda client: client.subscribe("it", "s")),
            "read": ("read", lambda client: client.create_reader("it", pulsar.MessageId.earliest)),
            "produce to a channel": (
                "write",
                lambda client: client.create_producer("non-persistent://public/default/it"),
            ),
            "subscribe to a channel": (
                "read",
                lambda client: client.subscribe("non-persistent://public/default/it", "s"),
            ),
        },
    ),
    "stomp": (
        stomp_as,
        (RefusedError, "ERROR the name, password or token is wrong"),
        (RefusedError, "ERROR the user .* has no .* right"),
        {
            "send to a queue": ("write", stomp_do("SEND", destination="/queue/it")),
            "send to a topic": ("write", stomp_do("SEND", destination="/topic/it")),
            "send to a list": ("write", stomp_do("SEND", destination="/queue/own.q,/queue/it")),
            "send in a transaction": (
                "write",
                lambda client: stomp_do("SEND", destination="it", transaction="t")(client.do("BEGIN", transaction="t")),
            ),
            "subscribe to a queue": ("read", stomp_subscribes("/queue/it")),
            "subscribe to a topic": ("read", stomp_subscribes("/topic/it")),
            "subscribe to topics": ("read", stomp_subscribes("/topic/it.>", ack="client")),
        },
    ),
    "mqtt": (
        Device,
        (RefusedError, "Not authorized|Bad user name or password"),
        (RefusedError, "Not authorized"),
        {
            "publish": ("write", lambda device: device.send("it/a")),
            "retain": ("write", lambda device: device.send("it/a", retain=True)),
            "subscribe": ("read", lambda device: device.listen("it/a")),
            "subscribe to a wildcard": ("read", lambda device: device.listen("it/+/a/#")),
            "share": ("read", lambda device: device.listen("$share/own/it/a")),
        },
    ),
    "http": (
        lambda weir, login: As(weir, login) if login else Api(weir),
        (RefusedError, "HTTP 401"),
        (RefusedError, "HTTP 403"),
        {
            "publish": ("write", http_do("POST", "/v1/topics/it/messages", "x")),
            "publish to a channel": ("write", http_do("POST", "/v1/channels/it/messages", "x")),
            "publish to an exchange": ("write", http_do("POST", "/v1/exchanges/it.x/messages", "x")),
            "fetch": ("read", http_do("POST", "/v1/topics/it/fetch")),
            "browse": ("read", http_do("GET", "/v1/topics/it/messages")),
            "follow": ("read", http_do("GET", "/v1/topics/it/events")),
            "listen": ("read", http_do("GET", "/v1/channels/it*/events", match="glob")),
            "declare": ("configure", http_do("PUT", "/v1/topics/it.http", {})),
            "dead letters": ("write", http_do("PUT", "/v1/topics/own.d", {"arguments": dead_letters_to("", "it")})),
            "bind": ("read", http_do("POST", "/v1/exchanges/it.x/bindings", {"destination": "own.q"})),
            "RabbitMQ's bind": ("write", http_do("POST", "/api/bindings/%2F/e/own.x/q/it", {})),
            "RabbitMQ's queue": ("read", http_do("GET", "/api/queues/%2F/it")),
            "Pulsar's stats": ("read", http_do("GET", "/admin/v2/persistent/public/default/it/stats")),
        },
    ),
}

OPERATIONS = [(protocol, name) for protocol, (*_, operations) in PROTOCOLS.items() for name in operations]


@pytest.mark.parametrize(("protocol", "name"), OPERATIONS)
def test_each_operation_takes_its_right(weir, protocol, name):
    connect, no_login, no_right, operations = PROTOCOLS[protocol]
    right, operation = operations[name]
    forged = None, "eyJhbGciOiJub25lIn0.bm8."
    attempts = [(None, no_login), (forged, no_login), (weir.logins["other"], no_right)]
    for login, (error, text) in [*attempts, (weir.tokens[f"no-{right}"], no_right)]:
        with pytest.raises(error, match=text or None):
            operation(connect(weir, login))
    operation(connect(weir, weir.logins["owner"]))


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_wrong_password_is_refused(weir, protocol):
    connect, (error, text), _, operations = PROTOCOLS[protocol]
    _, operation = next(iter(operations.values()))
    for login in [("no-configure", f"not in {protocol}"), (f"nobody in {protocol}", ROOT[1])]:
        with pytest.raises(error, match=text or None):
            operation(connect(weir, login))


def every_redis_command(root):
    """With arguments that name the key or channel 1."""
    for name in root.call("COMMAND LIST"):
        ((_, arity, flags, *_),) = root.call("COMMAND INFO", name)
        words = name.decode().split("|")
        if words[0] in ("xread", "xreadgroup"):
            words += ["GROUP", "g", "c"] * (words[0] == "xreadgroup") + ["STREAMS", "1", "0"]
        yield name.decode(), words + ["1"] * (abs(arity) - len(words)), set(flags)


def test_every_redis_command_takes_a_login_and_each_on_data_a_right(weir):
    root, stranger, other = wire(weir), wire(weir), wire(weir)
    assert (root.call("AUTH", *ROOT), other.call("AUTH", *weir.logins["other"])) == ("OK", "OK")
    checks_itself = {"info", "keys", "scan", "exec", "eval", "evalsha", "eval_ro", "evalsha_ro"}
    refused = 0
    for name, words, flags in every_redis_command(root):
        if name in ("auth", "hello", "quit", "reset") or (
            len(words) == 2 and words[1] == "1" and not flags - {"noscript"}
        ):
            continue
        assert stranger.call(*words).startswith("NOAUTH"), name
        if flags & {"write", "readonly", "pubsub"} and name not in checks_itself:
            assert other.call(*words).startswith("NOPERM"), name
            refused += 1
    assert refused > 140
    for line in ("CONFIG SET notify-keyspace-events KEA", "SCRIPT FLUSH", "PUBSUB NUMSUB it"):
        assert other.call(line).startswith("NOPERM")


def test_every_http_route_takes_a_login_and_a_right(weir):
    routes = set(re.findall(rb"(GET|PUT|POST|DELETE) (/[\w/{}.-]*)\0", (BUILD / "weir").read_bytes()))
    public = r"/(|healthz|ws|mqtt|app\.js|app\.css|icon\.svg|v1/openapi\.yaml)"
    filtered = r"/(metrics|v1/(status|whoami|namespaces)|admin/v2/(brokers/\w+|clusters)|api/(health/.*|\w+))"
    assert len(routes) > 100
    for method, pattern in ((method.decode(), pattern.decode()) for method, pattern in routes):
        if re.fullmatch(public, pattern) or pattern.startswith("/v1/cluster"):
            continue
        path = re.sub(r"\{[^}]*\}", "x", pattern)
        stranger = Api(weir)
        reply = stranger.request(method, path)
        assert (reply.status, reply.headers["WWW-Authenticate"][:5]) == (401, "Basic"), (method, path)
        if method == "GET" and re.fullmatch(filtered, path) and path != "/api/definitions":
            continue
        other = As(weir, weir.logins["other"])
        reply = other.request(method, path, namespace="x")
        if reply.status == 400:  # It takes no such parameter.
            reply = other.request(method, path)
        assert reply.status == 403, (method, path, reply.body)

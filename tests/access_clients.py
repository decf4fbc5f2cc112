"""Real clients of every protocol that log in, and a broker's administrator."""

import base64
import contextlib
import hashlib
import hmac
import json
import queue

import paho.mqtt.client as mqtt
import pika
import pulsar
import redis
from amqp_clients import Connection
from harness import PATIENCE
from http_client import Api
from pulsar_clients import connect
from stomp_clients import unconnected

ROOT_USER = ("root", "root's password")
WITH_ROOT = [f"auth.user={ROOT_USER[0]}", f"auth.password={ROOT_USER[1]}"]


def base64url(data):
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


def jwt(claims, key, algorithm="HS256"):
    """`key` is a shared secret, or a function that signs."""
    signed = ".".join(base64url(json.dumps(part).encode()) for part in ({"alg": algorithm}, claims))
    signature = key(signed.encode()) if callable(key) else hmac.digest(key, signed.encode(), hashlib.sha256)
    return f"{signed}.{base64url(signature)}"


class As(Api):
    """A login is a name and a password, or None and a token."""

    def __init__(self, weir, login=ROOT_USER):
        super().__init__(weir)
        self.login = login

    def send(self, method, path, body=None, headers=None, **query):
        name, secret = self.login
        value = "Basic " + base64.b64encode(f"{name}:{secret}".encode()).decode() if name else f"Bearer {secret}"
        super().send(method, path, body, {"Authorization": value} | (headers or {}), **query)

    def grant(self, name, rights, pattern, **more):
        self.post(f"/v1/users/{name}/grants", {"pattern": pattern, "rights": rights.split()} | more)

    def add(self, name, grants=(), **more):
        """`grants` maps patterns to rights. Returns the login."""
        self.post("/v1/users", {"name": name, "password": f"{name}'s password"} | more)
        for pattern, rights in dict(grants).items():
            self.grant(name, rights, pattern)
        return name, f"{name}'s password"

    def token(self, name, **terms):
        return None, self.post(f"/v1/users/{name}/tokens", terms)["token"]


class RefusedError(Exception):
    """With what the protocol's own refusal said."""


def redis_as(weir, login, **options):
    name, secret = login or (None, None)
    port = weir.port("redis")
    options |= {"username": name, "password": secret, "socket_timeout": PATIENCE, "retry": None}
    return weir.own(redis.Redis("127.0.0.1", port, **options))


def amqp_as(weir, login, vhost="/"):
    name, secret = login or ("", "")
    parameters = pika.ConnectionParameters(
        "127.0.0.1", weir.port("amqp"), vhost, pika.PlainCredentials(name or "", secret)
    )
    channel = weir.own(Connection(parameters)).channel()
    channel.confirm_delivery()
    return channel


def pulsar_as(weir, login):
    name, secret = login or (None, None)
    if name:
        authentication = pulsar.AuthenticationBasic(name, secret)
    else:
        authentication = pulsar.AuthenticationToken(secret) if secret else None
    return connect(weir, authentication=authentication, operation_timeout_seconds=PATIENCE)


def stomp_as(weir, login, **headers):
    client = unconnected(weir)
    if login:
        headers |= {"login": login[0] or "", "passcode": login[1]}
    client.post("CONNECT", accept_version="1.2", **headers)
    if (frame := client.read()).command != "CONNECTED":
        raise RefusedError(f"{frame.command} {frame['message']}")
    client.version = "1.2"
    return client


class Device(mqtt.Client):
    """Each method waits for the broker's answer, and raises RefusedError if that is one."""

    def __init__(self, weir, login, name="", version=5, will=None, lasts=False, over="tcp"):
        more = {"transport": over} | ({} if version == 5 else {"clean_session": not lasts})
        super().__init__(mqtt.CallbackAPIVersion.VERSION2, name, protocol=version, reconnect_on_failure=False, **more)
        self.answers, self.messages = queue.Queue(), queue.Queue()
        self.on_connect = self.on_disconnect = self.on_publish = lambda *given: self.answers.put(given[3])
        self.on_subscribe = lambda *given: self.answers.put(given[3][0])
        self.on_message = lambda _, __, message: self.messages.put(message)
        if login:
            self.username_pw_set(login[0] or "token", login[1])
        if will:
            self.will_set(will, "gone")
        self.connect("127.0.0.1", weir.port("mqtt" if over == "tcp" else "http"))
        weir.own(self).await_answer()

    def wait_for(self, box):
        for _ in range(PATIENCE * 10):
            if not box.empty():
                break
            self.loop(0.1)
        return box.get_nowait()

    def await_answer(self):
        if (reason := self.wait_for(self.answers)).is_failure:
            raise RefusedError(str(reason))
        return self

    def listen(self, topic, qos=1):
        self.subscribe(topic, qos)
        return self.await_answer()

    def send(self, topic, body="x", **options):
        self.publish(topic, body, 1, **options)
        return self.await_answer()

    def take(self):
        return self.wait_for(self.messages).topic

    def close(self):
        with contextlib.suppress(OSError):
            self.disconnect()

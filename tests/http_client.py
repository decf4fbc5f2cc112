"""Clients for the HTTP API. Every exchange under /v1 is checked against docs/openapi.yaml."""

import functools
import http.client
import json
import re
import socket
from pathlib import Path
from urllib.parse import quote, urlencode

import jsonschema
import yaml
from harness import PATIENCE

ROOT = Path(__file__).parent.parent


@functools.cache
def openapi():
    return yaml.load((ROOT / "docs/openapi.yaml").read_text(), yaml.CSafeLoader)


def followed(node):
    if "$ref" not in node:
        return node
    return functools.reduce(lambda parent, name: parent[name], node["$ref"].split("/")[1:], openapi())


def closed(schema):
    """The schema with its references followed and its parts merged, allowing no member that it does not name."""
    schema = dict(followed(schema))
    if "allOf" in schema:
        parts = [closed(part) for part in schema.pop("allOf")]
        schema |= {
            "type": "object",
            "required": [name for part in parts for name in part.get("required", [])],
            "properties": {name: member for part in parts for name, member in part["properties"].items()},
        }
    if "properties" in schema:
        schema["properties"] = {name: closed(member) for name, member in schema["properties"].items()}
        schema["additionalProperties"] = False
    if "items" in schema:
        schema["items"] = closed(schema["items"])
    return schema


def operations():
    """Yields the method, path, parameters and description of each."""
    for path, item in openapi()["paths"].items():
        for method, operation in item.items():
            if method != "parameters":
                parameters = [followed(each) for each in item.get("parameters", []) + operation.get("parameters", [])]
                yield method.upper(), path, parameters, operation


def hold_to_openapi(method, path, reply):
    for its_method, pattern, _, operation in operations():
        if its_method == method and re.fullmatch(re.sub(r"\{\w+\}", "[^/]+", pattern), path):
            responses = operation["responses"]
            content = followed(responses[str(reply.status) if reply.status < 400 else "default"]).get("content")
            if not content:
                assert reply.body == b""
            elif (kind := reply.headers["Content-Type"].split(";")[0]) == "application/json":
                jsonschema.Draft202012Validator(closed(content[kind]["schema"])).validate(reply.json)
            else:
                assert kind in content


class Reply:
    def __init__(self, response):
        self.status, self.headers, self.body = response.status, response.headers, response.read()

    @functools.cached_property
    def json(self):
        return json.loads(self.body) if self.body else None


def segment(name):
    return quote(name, safe="")


class Api:
    """A body is bytes or text as it is, or else a value to send as JSON. Keywords are the query."""

    def __init__(self, weir):
        self.weir = weir
        self.connection = weir.own(http.client.HTTPConnection("127.0.0.1", weir.port("http"), timeout=PATIENCE))

    def send(self, method, path, body=None, headers=None, **query):
        query = {name.rstrip("_"): str(v).lower() if isinstance(v, bool) else v for name, v in query.items()}
        if body is not None and not isinstance(body, bytes):
            body = (body if isinstance(body, str) else json.dumps(body)).encode()
        self.connection.request(method, path + ("?" + urlencode(query, True) if query else ""), body, headers or {})

    def request(self, method, path, body=None, headers=None, **query):
        self.send(method, path, body, headers, **query)
        return self.reply(method, path)

    def reply(self, method, path):
        reply = Reply(self.connection.getresponse())
        hold_to_openapi(method, path, reply)
        return reply

    def call(self, method, path, body=None, **query):
        reply = self.request(method, path, body, **query)
        assert reply.status < 300, reply.body
        return reply.json

    get, put, post, delete = (
        functools.partialmethod(call, "GET"),
        functools.partialmethod(call, "PUT"),
        functools.partialmethod(call, "POST"),
        functools.partialmethod(call, "DELETE"),
    )

    def refusal(self, status, method, path, body=None, headers=None, **query):
        """Returns the cause."""
        reply = self.request(method, path, body, headers, **query)
        assert reply.status == status, reply.body
        return reply.json["message"]

    def publish(self, topic, *bodies, **query):
        lines = "".join(f"{body}\n" for body in bodies)
        return self.post(f"/v1/topics/{segment(topic)}/messages", lines, format="lines", **query)

    def fetch(self, topic, **query):
        return self.post(f"/v1/topics/{segment(topic)}/fetch", **query)

    def drain(self, topic, **query):
        return bodies(self.fetch(topic, count=1000, lease_ms=0, **query)["messages"])

    def browse(self, topic, **query):
        return bodies(self.get(f"/v1/topics/{segment(topic)}/messages", **query)["items"])

    def all(self, path, **query):
        """The items of every page."""
        items = []
        while True:
            page = self.get(path, **query)
            items += page["items"]
            if not page["next"]:
                return items
            query["cursor"] = page["next"]

    def trace(self, topic, message):
        """By subscription."""
        return {
            each["name"]: each for each in self.get(f"/v1/topics/{topic}/messages/{message}/trace")["subscriptions"]
        }


def bodies(messages):
    return [message["body"] for message in messages]


def events(weir, path, headers=None, **query):
    """Opens a stream of server-sent events, and returns an iterator of their fields."""
    api = Api(weir)
    api.send("GET", path, None, headers, **query)
    response = weir.own(api.connection.getresponse())
    assert (response.status, response.headers["Content-Type"]) == (200, "text/event-stream")

    def read():
        fields = {}
        for line in response:
            name, _, value = line.decode().rstrip("\n").partition(": ")
            if value:
                fields[name] = json.loads(value) if name == "data" else value
            elif fields:
                yield fields
                fields = {}

    return read()


def raw(weir):
    return weir.own(socket.create_connection(("127.0.0.1", weir.port("http")), PATIENCE))


def until_closed(connection):
    return b"".join(iter(lambda: connection.recv(1 << 16), b""))

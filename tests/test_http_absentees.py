"""An operator's view of MQTT's sessions and STOMP's durable subscriptions."""

from http_client import Api, segment
from mqtt_clients import Will, device, lasting
from stomp_clients import stomp


def summary(items, name):
    return [(item[name], item["connected"], item["messages"]) for item in items]


def test_a_session_is_listed_and_deleted_for_good(weir):
    api = Api(weir)
    lasting(weir, "gone/1", 4).subscribe("t", 1).leave()
    device(weir, "here").publish("t", b"m")
    assert summary(api.all("/v1/sessions", limit=1), "client_id") == [("gone/1", False, 1), ("here", True, 0)]
    assert "is connected" in api.refusal(409, "DELETE", "/v1/sessions/here")
    assert "of that user" in api.refusal(404, "DELETE", "/v1/sessions/" + segment("gone/1"), user="ann")
    assert api.all("/v1/durables") == []
    api.refusal(404, "DELETE", "/v1/durables/" + segment("mailbox:gone/1"))
    api.delete("/v1/sessions/" + segment("gone/1"))
    assert Api(weir.crash()).all("/v1/sessions") == []
    assert not lasting(weir, "gone/1", 4).ping()


def test_a_delayed_will_goes_out_when_its_session_is_deleted(weir):
    listener = device(weir).subscribe("wills")
    lasting(weir, "d", will=Will("wills", b"gone", delay=1000)).leave(4)
    Api(weir).delete("/v1/sessions/d")
    assert listener.bodies(1) == [b"gone"]


def test_a_durable_subscription_is_listed_and_deleted_for_good(weir):
    api = Api(weir)
    client = stomp(weir, client_id="c").subscribe("/topic/t", activemq__subscriptionName="n")
    assert "in use" in api.refusal(409, "DELETE", "/v1/durables/stomp:c:n")
    client.do("UNSUBSCRIBE", id="s").send("/topic/t", "a", "b")
    assert summary(api.all("/v1/durables"), "name") == [("stomp:c:n", False, 2)]
    api.delete("/v1/durables/stomp:c:n")
    assert Api(weir.crash()).all("/v1/durables") == []

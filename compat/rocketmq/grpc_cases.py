"""The Java gRPC client, on default settings."""

import socket
import ssl
import time

from scene import Case, Scene
from stage import ACCOUNT, SCRIPTS, Stage, Tmc, eventually


def a_simple_consumer_filters_acks_and_changes_its_leases(scene: Scene) -> None:
    scene.produce(plain=True)
    scene.consume(simple=True, sql="amount > 10")
    due = time.time() + 2
    scene.send("later", at=int(due * 1000) + 1, properties={"amount": 20})
    for label, amount in [("small", 5), ("flaky", 20)]:
        scene.send(label, properties={"amount": amount})

    def has_all() -> bool:
        scene.do("receive", "c", max=10)
        assert "later" not in scene.labels(0) or time.time() >= due
        return len(scene.labels(0)) >= 3

    eventually("all have come", has_all)
    assert sorted(it["label"] + it["attempt"] for it in scene.got(3)) == ["flaky1", "flaky2", "later1"]
    for label in ["later", "small", "flaky"]:
        scene.until(label, "delivered")


def a_message_group_keeps_its_order_through_a_failure(scene: Scene) -> None:
    scene.produce()
    labels = ["1", "2-flaky", "3", "4", "5"]
    for label in labels:
        scene.send(label, order=scene.topic)
    scene.consume()
    assert scene.labels(6) == ["1", "2-flaky", *labels[1:]]


def a_repeated_outcome_succeeds_and_a_contradiction_is_refused(scene: Scene) -> None:
    scene.produce()
    scene.send("twice", end="commit")
    scene.do("end", "p", end="commit")
    scene.send("undone", end="rollback")
    assert "already_rolled_back" in scene.refusal("end", "p", end="commit")
    scene.consume()
    scene.until("twice", "delivered")
    assert scene.labels(1) == ["twice"]


def refusals_are_the_protocols_own(scene: Scene) -> None:
    assert "40100" in scene.refusal("produce", "forger", access=ACCOUNT["access"], secret="guess")
    scene.produce()
    assert "50100" in scene.refusal("recall", "p")
    scene.consume(simple=True, sql="amount >")
    assert "40010" in scene.refusal("receive", "c", max=1)


def the_configured_certificate_is_served(stage: Stage) -> None:
    assert stage.spawn("openssl", SCRIPTS / "services", "certificates", stage.folder).wait() == 0
    tmc = Tmc(stage, "[tls]\ncert_file = 'server.pem'\nkey_file = 'server.key'")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(stage.folder / "ca.pem")
    context.set_alpn_protocols(["h2"])
    with context.wrap_socket(socket.create_connection(("127.0.0.1", tmc.grpc)), server_hostname="localhost") as tls:
        assert tls.selected_alpn_protocol() == "h2"


CASES: list[tuple[Case, list[str]]] = [
    (a_simple_consumer_filters_acks_and_changes_its_leases, ["grpc-java"]),
    (a_message_group_keeps_its_order_through_a_failure, ["grpc-java"]),
    (a_repeated_outcome_succeeds_and_a_contradiction_is_refused, ["grpc-java"]),
    (refusals_are_the_protocols_own, ["grpc-java"]),
]

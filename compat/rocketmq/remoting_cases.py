"""The Java Remoting clients, on default settings."""

import base64
import time
from datetime import datetime

from scene import Case, Scene
from stage import ACCOUNT, eventually


def a_commit_that_comes_twice_or_after_a_check_delivers_once(scene: Scene) -> None:
    scene.produce()
    scene.consume()
    scene.send("twice", end="commit")
    scene.do("end", "p", end="commit")
    scene.decide("slow", "commit")
    scene.send("slow", end="unknown")
    scene.until("slow", "delivered", "check")
    scene.do("end", "p", end="commit")
    scene.send("last", end="commit")
    scene.until("last", "delivered")
    assert scene.labels(3) == ["twice", "slow", "last"]
    assert not scene.until("slow", "delivered").get("conflict")


def a_commit_after_a_rollback_delivers_nothing_and_is_a_conflict(scene: Scene) -> None:
    scene.produce()
    scene.consume()
    scene.send("undone", end="rollback")
    scene.do("end", "p", end="commit")
    scene.until("undone", "rolled_back", '"conflict": true')
    scene.send("last", end="commit")
    assert scene.labels(1) == ["last"]


def a_message_that_is_sent_again_is_a_new_transaction(scene: Scene) -> None:
    scene.produce()
    scene.consume()
    scene.send("first", end="rollback")
    scene.send("second", end="commit", how="again")
    (got,) = scene.got(1)
    scene.until("first", "delivered")
    assert got["label"] == "second"
    assert [it["state"] for it in scene.tmc.find(got["p.UNIQ_KEY"])] == ["delivered", "rolled_back"]


def a_check_goes_only_to_its_group_and_waits_for_its_return(scene: Scene) -> None:
    scene.produce("other")
    scene.send("hello", by="other", end="commit")
    scene.produce()
    scene.send("orphan", end="unknown", properties={"CHECK_IMMUNITY_TIME_IN_SECONDS": 2})
    scene.do("stop", "p")
    path = f"transactions/{scene.until('orphan', 'prepared', 'is connected')['id']}"
    eventually(
        "20 checks have failed", lambda: scene.tmc.call(f"{path}/check", b"") and scene.tmc.call(path)["checks"] >= 20
    )
    scene.decide("orphan", "commit")
    scene.produce()
    scene.send("back", end="commit")
    scene.until("orphan", "committed", "a producer has connected")
    assert scene.puppet.labels("checked", scene.own("other")) == []


def delays_and_timers_arrive_and_never_early(scene: Scene) -> None:
    scene.produce()
    scene.consume()
    now = time.time()
    scene.send("level", properties={"DELAY": 1})
    scene.send("at", properties={"TIMER_DELIVER_MS": int(now * 1000) + 2001})
    scene.send("in-a-transaction", end="commit", properties={"TIMER_DELAY_SEC": 3})
    for label, seconds in [("level", 1), ("at", 2), ("in-a-transaction", 3)]:
        arrived = scene.until(label, "delivered")["timeline"][-1]["at"]
        assert datetime.fromisoformat(arrived.replace("Z", "+00:00")).timestamp() >= now + seconds
    # How late it comes is the machine's doing. When it is due is TMC's.
    assert scene.until("in-a-transaction", "delivered")["messages"][0]["delay"] == "3s"


def every_way_to_send_arrives_whole(scene: Scene) -> None:
    compressions = ["ZLIB", "LZ4", "ZSTD"]
    for compression in compressions:
        scene.produce(compression, compression=compression)
        scene.send(compression, by=compression, pad=300_000, flag=7)
    scene.send("one-way", by="ZLIB", how="one-way")
    scene.send(f"a,{scene.own('b')}", by="ZLIB", how="batch")
    scene.until("b", "committed")
    # It starts from the last offset, as is the default, and still gets them.
    scene.consume()
    got = {event["label"]: event for event in scene.got(6)}
    assert set(got) == {*compressions, "one-way", "a", "b"}
    for label in compressions:
        assert (base64.b64decode(got[label]["base64"]).decode(), got[label]["flag"]) == (
            scene.own(label) + " " * 300_000,
            "7",
        )


def filters_apply_and_can_change(scene: Scene) -> None:
    scene.produce()
    scene.consume("tags", tags="paid || refunded")
    scene.consume("sql", sql="amount BETWEEN 10 AND 20 AND TAGS = 'paid'")
    for label, tag, amount in [("a", "paid", 5), ("b", "refunded", 15), ("c", "other", 15), ("d", "paid", 15)]:
        scene.send(label, tag=tag, properties={"amount": amount})
    assert (sorted(scene.labels(3, "tags")), scene.labels(1, "sql")) == (["a", "b", "d"], ["d"])
    for label in "abcd":
        scene.until(label, "delivered")
    scene.do("stop", "tags")
    scene.send("e", tag="paid")
    scene.send("f", tag="other")
    scene.consume("changed", group="tags", tags="other")
    assert scene.labels(1, "changed") == ["f"]
    assert "invalid_filter" in scene.refusal("consume", "bad", group=scene.own("bad"), sql="amount >")


def failures_are_retried_and_then_dead(scene: Scene) -> None:
    scene.produce()
    scene.consume(retries=2)
    scene.consume("orderly", retries=1, orderly=True)
    for label in ["poison", "flaky", "fine"]:
        scene.send(label)
    for label in ["flaky", "fine"]:
        scene.until(label, "delivered")
    eventually("both groups gave up", lambda: str(scene.until("poison", "dead")["messages"]).count("'dead'") == 2)
    attempts = sorted(event["label"] + event["attempt"] for event in scene.got(6))
    assert attempts == ["fine1", "flaky1", "flaky2", "poison1", "poison2", "poison3"]
    assert scene.labels(5, "orderly") == ["poison", "poison", "flaky", "flaky", "fine"]


def a_group_shares_its_messages_as_members_come_and_go(scene: Scene) -> None:
    scene.produce()
    scene.consume("a", group="g")
    scene.consume("b", group="g")
    sent: list[str] = []

    def both_have_some() -> bool:
        sent.append(str(len(sent)))
        scene.send(sent[-1])
        return all(scene.labels(0, name) for name in "ab")

    eventually("both members have messages", both_have_some)
    scene.got(len(sent), "a", "b")
    scene.do("stop", "a")
    for label in "uvwxyz":
        scene.send(label)
    assert sorted(scene.labels(len(sent) + 6, "a", "b")) == sorted([*sent, *"uvwxyz"])


def orderly_consumers_keep_the_order_through_a_change_of_member(scene: Scene) -> None:
    scene.produce()
    scene.consume("a", group="g", orderly=True, millis=20)
    labels = [str(number) for number in range(60)]
    for label in labels[:40]:
        scene.send(label)
    scene.got(1, "a")
    scene.consume("b", group="g", orderly=True, millis=20)
    for label in labels[40:50]:
        scene.send(label)
    scene.do("stop", "a")
    for label in labels[50:]:
        scene.send(label)
    eventually("the last has come", lambda: labels[-1] in scene.labels(0, "b"))
    assert list(dict.fromkeys(scene.labels(60, "a", "b"))) == labels


def namespaces_and_accounts_keep_a_topic_apart(scene: Scene, style: str = "namespace") -> None:
    places: dict[str, dict[str, str]] = {"bare": {}, "spaced": {style: "eu"}, "shop": ACCOUNT}
    for name, place in places.items():
        scene.produce(f"{name}-p", **place)
        scene.consume(name, "", **place)
        scene.decide(name, "commit")
        scene.send(name, f"{name}-p", None, end="unknown")
    for name in places:
        assert [(it["label"], it["topic"]) for it in scene.got(1, name)] == [(name, scene.topic)]
        assert scene.puppet.seen("checked", scene.own(f"{name}-p"))[0]["topic"] == scene.topic
    assert scene.until("spaced", "delivered")["messages"][0]["topic"] == f"eu%{scene.topic}"
    assert scene.tmc.find(scene.own("shop")) == []


def newer_namespaces_keep_a_topic_apart(scene: Scene) -> None:
    namespaces_and_accounts_keep_a_topic_apart(scene, "namespace2")


def a_slow_consumer_keeps_its_message_past_one_lease(scene: Scene) -> None:
    scene.produce()
    scene.consume(millis=33_000)
    scene.send("slow")
    scene.until("slow", "delivered")
    assert scene.labels(1) == ["slow"]


def a_wrong_secret_is_refused(scene: Scene) -> None:
    scene.produce(access=ACCOUNT["access"], secret="guess")
    assert "signature is wrong" in scene.refusal("send", "p", body="forged")


BOTH = ["java-4", "java-5"]
CASES: list[tuple[Case, list[str]]] = [
    (a_slow_consumer_keeps_its_message_past_one_lease, ["java-5", "grpc-java"]),
    (a_commit_that_comes_twice_or_after_a_check_delivers_once, BOTH),
    (a_commit_after_a_rollback_delivers_nothing_and_is_a_conflict, BOTH),
    (a_message_that_is_sent_again_is_a_new_transaction, ["java-5"]),
    (a_check_goes_only_to_its_group_and_waits_for_its_return, ["java-5"]),
    (delays_and_timers_arrive_and_never_early, ["java-4"]),
    (every_way_to_send_arrives_whole, BOTH),
    (filters_apply_and_can_change, BOTH),
    (failures_are_retried_and_then_dead, BOTH),
    (a_group_shares_its_messages_as_members_come_and_go, BOTH),
    (orderly_consumers_keep_the_order_through_a_change_of_member, BOTH),
    (namespaces_and_accounts_keep_a_topic_apart, ["java-4"]),
    (newer_namespaces_keep_a_topic_apart, ["java-5", "grpc-java"]),
    (a_wrong_secret_is_refused, BOTH),
]

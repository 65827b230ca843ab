"""What cases share, since a JVM takes seconds to start: Kafka, and one server with a puppet of each Java client."""

import json
import subprocess
import threading
import zlib
from collections.abc import Callable
from typing import Any

from stage import PATIENCE, Event, Puppet, Stage, Tmc, eventually, is_open, ports

# Two applications with no streams, so that any topic goes to the built-in queue.
CONFIG = """anonymous_app = 'default'
accounts = [{ app = 'shop', access_key = 'shop-access', secret_key = 'shop-secret' }]
[apps.default]
[apps.shop]
"""


class Theatre:
    def __init__(self, stage: Stage) -> None:
        self.stage, self.lock, self.kafka_port = stage, threading.Lock(), next(ports)
        self.kafka = f"127.0.0.1:{self.kafka_port}"
        self.puppets: dict[str, Puppet] = {}
        self.tmc = Tmc(stage, CONFIG)
        stage.service("kafka", self.kafka_port, next(ports), next(ports))

    def scene(self, client: str, name: str) -> "Scene":
        with self.lock:
            if client not in self.puppets:
                self.puppets[client] = Puppet(self.stage, client, self.tmc.address_for(client))
        return Scene(self, self.puppets[client], f"t{zlib.crc32(name.encode())}")

    def kcat(self, *arguments: str) -> str:
        eventually("Kafka listens", lambda: is_open(self.kafka_port))
        command = ["kcat", "-b", self.kafka, "-m", "30", *arguments]
        return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, check=True).stdout

    def create_in_kafka(self, topic: str) -> None:
        eventually("Kafka has the topic", lambda: "with 1 partitions" in self.kcat("-L", "-t", topic))

    def read_from_kafka(self, topic: str) -> list[Any]:
        return [json.loads(line) for line in self.kcat("-C", "-t", topic, "-e", "-J").splitlines()]


class Scene:
    """One case's topic. Its clients' names and its messages' labels start with the topic's, which is left out here."""

    def __init__(self, theatre: Theatre, puppet: Puppet, topic: str) -> None:
        self.theatre, self.tmc, self.puppet, self.topic = theatre, theatre.tmc, puppet, topic

    def own(self, name: str) -> str:
        return f"{self.topic}-{name}"

    def do(self, action: str, name: str, **fields: object) -> None:
        self.puppet.do(action, self.own(name), topic=self.topic, **fields)

    def refusal(self, action: str, name: str, **fields: object) -> str:
        return self.puppet.refusal(action, self.own(name), topic=self.topic, **fields)

    def produce(self, name: str = "p", **fields: object) -> None:
        self.do("produce", name, group=self.own(name), **fields)

    def consume(self, name: str = "c", group: str = "", **fields: object) -> None:
        self.do("consume", name, group=self.own(group or name), **fields)

    def send(self, label: str, by: str = "p", properties: dict[str, object] | None = None, **fields: object) -> None:
        named = {f"p.{name}": value for name, value in (properties or {}).items()}
        self.do("send", by, **{"body": self.own(label), "keys": self.own(label), **named, **fields})

    def decide(self, label: str, outcome: str) -> None:
        with self.theatre.lock:
            self.theatre.stage.decide(self.own(label), outcome)

    def until(self, label: str, state: str, saying: str = "") -> Any:
        return self.tmc.until(self.own(label), state, saying)

    def got(self, count: int, *names: str) -> list[Event]:
        """What those consumers have seen, once that is at least `count` messages."""
        consumers = [self.own(name) for name in names or "c"]
        eventually(f"{consumers} have {count}", lambda: len(self.puppet.seen("got", *consumers)) >= count)
        events = self.puppet.seen("got", *consumers)
        return [event | {"label": event["label"].removeprefix(self.own(""))} for event in events]

    def labels(self, count: int, *names: str) -> list[str]:
        return [event["label"] for event in self.got(count, *names)]


Case = Callable[[Scene], None]

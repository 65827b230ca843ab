"""Drives the stock Python client by lines on standard input, and reports by lines on standard output."""

import os
import sys
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlencode

import rocketmq

ADDRESS, DATABASE = sys.argv[1], Path(sys.argv[2])
running: dict[str, Any] = {}


def emit(event: dict[str, str]) -> None:
    os.write(sys.stdout.fileno(), f"{urlencode(event)}\n".encode())


class Checker(rocketmq.TransactionChecker):
    def check(self, message: Any) -> Any:
        label = message.body.decode().strip()
        emit({"event": "checked", "name": "producer", "label": label})
        row = DATABASE / label
        outcome = row.read_text().upper() if row.exists() else "TRANSACTION_RESOLUTION_UNSPECIFIED"
        return rocketmq.TransactionResolution.Value(outcome)


class Listener(rocketmq.MessageListener):
    def consume(self, message: Any) -> Any:
        label, attempt = message.body.decode().strip(), message.delivery_attempt
        properties = {**message.properties, "TAGS": message.tag, "KEYS": " ".join(sorted(message.keys))}
        event = {"event": "got", "name": "consumer", "label": label, "attempt": str(attempt)}
        emit(event | {f"p.{name}": value for name, value in properties.items()})
        return rocketmq.ConsumeResult.FAILURE if "flaky" in label and attempt == 1 else rocketmq.ConsumeResult.SUCCESS


def send(command: dict[str, str]) -> None:
    message, producer = rocketmq.Message(), running[command["name"]]
    message.topic, message.tag = command["topic"], command["tag"]
    message.body = (command["body"] + " " * int(command.get("pad", 0))).encode()
    for key in command["keys"].split():
        message.keys = key
    for name in (name for name in command if name.startswith("p.")):
        message.add_property(name.removeprefix("p."), command[name])
    transaction = producer.begin_transaction()
    producer.send(message, transaction)
    if command["end"] != "unknown":
        getattr(transaction, command["end"])()


def start(command: dict[str, str]) -> None:
    account = rocketmq.Credentials(command["access"], command["secret"])
    config, topic = rocketmq.ClientConfiguration(ADDRESS, account, request_timeout=20), command["topic"]
    if command["do"] == "produce":
        client = rocketmq.Producer(config, [topic], Checker())
    else:
        client = rocketmq.PushConsumer(config, command["group"], Listener(), {topic: rocketmq.FilterExpression()})
    client.startup()
    running[command["name"]] = client


for line in sys.stdin:
    command = dict(parse_qsl(line.strip()))
    try:
        (send if command["do"] == "send" else start)(command)
        emit({"event": "done", "id": command["id"]})
    except Exception as error:  # noqa: BLE001 - the case decides what a failure means
        emit({"event": "failed", "id": command["id"], "error": repr(error)})
os._exit(0)

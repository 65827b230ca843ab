"""What the cases work with: the real binary, real services and puppets, each in a process group of its own."""

import itertools
import json
import os
import signal
import socket
import struct
import subprocess
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import parse_qsl, urlencode
from urllib.request import urlopen

SCRIPTS = Path(__file__).resolve().parents[2] / "scripts"
PATIENCE = int(os.environ.get("PATIENCE", "90"))
ACCOUNT = {"access": "shop-access", "secret": "shop-secret"}
# The cases have a network to themselves.
ports = itertools.count(10_000)

T = TypeVar("T")
Event = dict[str, str]


def eventually(what: str, look: Callable[[], T | None]) -> T:
    deadline = time.monotonic() + PATIENCE
    while not (found := look()):
        assert time.monotonic() < deadline, f"waited in vain until {what}"
        time.sleep(0.1)
    return found


def is_open(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def kill(process: subprocess.Popen[str]) -> None:
    if process.returncode is None:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


class Stage:
    """One case's folder and processes. The folder is also the business database: a file for each decided label."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir()
        self.folder = folder
        self.environment = dict(os.environ)
        self.processes: list[subprocess.Popen[str]] = []

    def spawn(self, log: str, *command: object, piped: bool = False) -> subprocess.Popen[str]:
        with (self.folder / f"{log}.log").open("a") as errors:
            pipe, words = subprocess.PIPE, [str(word) for word in command]
            output, env = pipe if piped else errors, self.environment
            process = subprocess.Popen(
                words, stdin=pipe, stdout=output, stderr=errors, env=env, text=True, start_new_session=True
            )
        self.processes.append(process)
        return process

    def service(self, name: str, *numbers: int) -> None:
        self.spawn(name, SCRIPTS / "services", "run", name, self.folder / name, *numbers)

    def decide(self, label: str, outcome: str) -> None:
        (self.folder / "row").write_text(outcome)
        (self.folder / "row").rename(self.folder / label)

    def close(self) -> None:
        for process in self.processes:
            kill(process)


class Tmc:
    """A server whose application has the stream `default`. `config` follows the keys of `[rocketmq]`."""

    def __init__(self, stage: Stage, config: str) -> None:
        self.stage, (self.port, self.remoting, self.grpc) = stage, itertools.islice(ports, 3)
        self.file = stage.folder / f"{self.port}.toml"
        listen = f"listen = '127.0.0.1:{self.remoting}'\ngrpc_listen = '127.0.0.1:{self.grpc}'"
        self.file.write_text(f"[rocketmq]\n{listen}\n{config}")
        self.start()

    def start(self) -> None:
        places = ["--config", self.file, "--data", self.file.with_suffix(""), "--listen", f"127.0.0.1:{self.port}"]
        self.process = self.stage.spawn("tmc", os.environ["TMC"], "serve", *places)
        eventually("TMC listens", lambda: self.process.poll() is not None or is_open(self.grpc))
        assert self.process.poll() is None, "TMC has exited"

    def kill(self) -> None:
        kill(self.process)

    def address_for(self, client: str) -> str:
        return f"127.0.0.1:{self.grpc if client.startswith('grpc') else self.remoting}"

    def call(self, path: str, body: bytes | None = None) -> Any:
        with urlopen(f"http://127.0.0.1:{self.port}/v1/streams/default/{path}", body, PATIENCE) as reply:
            return json.load(reply)

    def brokers(self) -> set[str]:
        """The addresses in the route that it gives to Remoting clients."""
        header = json.dumps({"code": 105, "extFields": {"topic": "any"}}).encode()
        with socket.create_connection(("127.0.0.1", self.remoting), PATIENCE) as link, link.makefile("rb") as reply:
            link.sendall(struct.pack(">II", 4 + len(header), len(header)) + header)
            length, header_length = struct.unpack(">II", reply.read(8))
            route = json.loads(reply.read(length - 4)[header_length:])
        return {broker["brokerAddrs"]["0"] for broker in route["brokerDatas"]}

    def find(self, key: str) -> list[Any]:
        """The transactions that have a key, newest first, with their timelines."""
        found = self.call(f"transactions?{urlencode({'business_key': key})}")["transactions"]
        return [self.call(f"transactions/{transaction['id']}") for transaction in found]

    def until(self, key: str, state: str, saying: str = "") -> Any:
        def look() -> Any:
            return next((it for it in self.find(key) if it["state"] == state and saying in json.dumps(it)), None)

        try:
            return eventually(f"{key} is {state} {saying}", look)
        except AssertionError as error:
            stories = [(it["state"], it["timeline"]) for it in self.find(key)]
            raise AssertionError(f"{error}: {stories}") from None


class Refused(Exception):
    """The stock client reported a failure."""


class Puppet:
    """A process with one of the stock clients. README.md has its commands and events."""

    def __init__(self, stage: Stage, client: str, address: str, headers: str = "JSON") -> None:
        java = f"JDK_JAVA_OPTIONS=-Drocketmq.serialize.type={headers}"
        command = ["env", java, SCRIPTS / "rocketmq", "client", client, address, stage.folder]
        self.process = stage.spawn(client, *command, piped=True)
        self.events: list[Event] = []
        self.replies: dict[str, Event] = {}
        self.heard, self.numbers = threading.Condition(), itertools.count()
        threading.Thread(target=self.listen, daemon=True).start()

    def listen(self) -> None:
        for line in self.process.stdout or ():
            event = dict(parse_qsl(line.strip()))
            with self.heard:
                if "id" in event:
                    self.replies[event["id"]] = event
                elif "event" in event:
                    self.events.append(event)
                self.heard.notify_all()

    def do(self, action: str, name: str, **fields: object) -> None:
        with self.heard:
            number = str(next(self.numbers))
            line = urlencode({"do": action, "id": number, "name": name, **fields})
            print(line, file=self.process.stdin, flush=True)
            assert self.heard.wait_for(lambda: number in self.replies, PATIENCE), f"no reply to {line}"
        if self.replies[number]["event"] != "done":
            raise Refused(self.replies[number]["error"])

    def refusal(self, action: str, name: str, **fields: object) -> str:
        try:
            self.do(action, name, **fields)
        except Refused as refused:
            return str(refused)
        raise AssertionError(f"{action} {fields} was not refused")

    def seen(self, event: str, *names: str) -> list[Event]:
        return [it for it in self.events if it["event"] == event and (not names or it["name"] in names)]

    def labels(self, event: str, *names: str) -> list[str]:
        return [it["label"] for it in self.seen(event, *names)]

    def kill(self) -> None:
        kill(self.process)

"""Each stock client through every outcome and through restarts, on servers of its own."""

import subprocess
import threading

from scene import Theatre
from stage import ACCOUNT, Puppet, Refused, Stage, Tmc, eventually, ports

CLIENTS = ["java-4", "java-5", "spring", "ons", "go", "grpc-java", "grpc-go", "grpc-python"]
# Once their stream for checks has broken, they open it again only every five minutes.
SLOW_TO_LISTEN_AGAIN = ["grpc-go", "grpc-python"]
CONFIG = """accounts = [{ app = 'shop', access_key = 'shop-access', secret_key = 'shop-secret' }]
[apps.shop.streams.default]
check = { after = '500ms' }
max_transaction_time = '2s'
"""


def connect(stage: Stage, client: str, address: str, topic: str, headers: str = "JSON") -> Puppet:
    puppet = Puppet(stage, client, address, headers)
    puppet.do("produce", "producer", group="writers", topic=topic, **ACCOUNT)
    puppet.do("consume", "consumer", group="readers", topic=topic, **ACCOUNT)
    return puppet


def send(puppet: Puppet, topic: str, label: str, end: str) -> None:
    # The body is long enough to be compressed.
    fields = {"body": label, "pad": 5000, "keys": f"any {label}", "tag": "paid", "p.region": "欧洲"}
    puppet.do("send", "producer", topic=topic, end=end, **fields)


def can_send(puppet: Puppet, topic: str, label: str, end: str) -> bool:
    try:
        send(puppet, topic, label, end)
    except Refused:
        return False
    return True


def through_every_outcome_and_restart(client: str, theatre: Theatre, stage: Stage) -> None:
    routes = "routes = [{ topic = 'orders', destination = 'queue' }, { topic = 'orders', destination = 'events', "
    kafka = f"target = '{client}' }}]\n[destinations.events]\nkind = 'kafka'\nbrokers = ['{theatre.kafka}']"
    tmc = Tmc(stage, CONFIG + routes + kafka)
    first = connect(stage, client, tmc.address_for(client), "orders")
    theatre.create_in_kafka(client)
    stage.decide("checked-in", "commit")
    stage.decide("checked-out", "rollback")
    for label, end in [("in", "commit"), ("out", "rollback"), ("flaky", "commit")]:
        send(first, "orders", label, end)
    for label in ["checked-in", "checked-out", "orphan"]:
        send(first, "orders", label, "unknown")
    tmc.until("out", "rolled_back", "producer")
    tmc.until("checked-out", "rolled_back", "check")
    for label in ["in", "flaky", "checked-in"]:
        tmc.until(label, "delivered")

    first.kill()
    tmc.until("orphan", "prepared", "is connected")
    stage.decide("orphan", "commit")
    second = connect(stage, client, tmc.address_for(client), "orders", headers="ROCKETMQ")
    send(second, "orders", "survivor", "unknown")
    tmc.until("orphan", "delivered")

    tmc.kill()
    stage.decide("survivor", "commit")
    tmc.start()
    eventually("a send succeeds", lambda: can_send(second, "orders", "last", "commit"))
    tmc.until("last", "delivered")
    if client in SLOW_TO_LISTEN_AGAIN:
        second.do("produce", "another", group="writers", topic="orders", **ACCOUNT)
    tmc.until("survivor", "delivered")

    committed = ["checked-in", "flaky", "in", "last", "orphan", "survivor"]
    assert sorted(first.labels("got") + second.labels("got")) == sorted([*committed, "flaky"]), second.labels("got")
    assert set(second.labels("checked")) <= {"orphan", "survivor", "last"}, "a finished one was checked again"
    got = next(event for event in first.seen("got") if event["label"] == "in")
    assert (got["p.TAGS"], got["p.KEYS"].strip(), got["p.region"]) == ("paid", "any in", "欧洲"), got
    read = theatre.read_from_kafka(client)
    records = {record["payload"]: record for record in read}
    assert sorted(record["payload"] for record in read) == [label + " " * 5000 for label in committed]
    listed = records["in" + " " * 5000]["headers"]
    headers = dict(zip(listed[::2], listed[1::2], strict=True))
    assert (sorted(headers["KEYS"].split()), headers["tmc-tag"], headers["region"]) == (["any", "in"], "paid", "欧洲")
    assert [it["id"] for it in tmc.find(headers["UNIQ_KEY"])] == [headers["tmc-transaction"]]


def clients_follow_a_failover(stage: Stage) -> None:
    """Both nodes are killed in turn under load, so one of the kills hits the owner."""
    stage.service("postgres", port := next(ports))
    is_ready = ["pg_isready", "--quiet", "--host", "127.0.0.1", "--port", str(port)]
    eventually("PostgreSQL is ready", lambda: subprocess.run(is_ready, check=False).returncode == 0)
    clients = ["java-5", "grpc-java"]
    routes = ", ".join(f"{{ topic = '{client}', destination = 'queue' }}" for client in clients)
    source = f"[data_sources.main]\nurl = 'postgres://postgres@127.0.0.1:{port}/postgres'"
    nodes = [Tmc(stage, f"{CONFIG}routes = [{routes}]\n{source}") for _ in range(2)]
    both = {node.address_for("java") for node in nodes}
    eventually("each node's route has both", lambda: all(node.brokers() == both for node in nodes))
    puppets = {it: connect(stage, it, ";".join(node.address_for(it) for node in nodes), it) for it in clients}
    committed: dict[str, list[str]] = {client: [] for client in clients}
    stop = threading.Event()

    def keep_sending(client: str) -> None:
        for number in range(10_000):
            label, end = f"{client}-{number}", ["commit", "unknown", "rollback"][number % 3]
            with lock:
                stage.decide(label, "rollback" if end == "rollback" else "commit")
            if can_send(puppets[client], client, label, end) and end != "rollback":
                committed[client].append(label)
            if stop.wait(0.1):
                return

    def more_arrive() -> None:
        before = {client: len(committed[client]) for client in clients}
        for client, puppet in puppets.items():
            eventually(f"{client} goes on", lambda: len(committed[client]) >= before[client] + 6)  # noqa: B023
            wanted = set(committed[client])
            eventually(f"{client} has all", lambda: wanted <= set(puppet.labels("got")))  # noqa: B023

    lock, senders = threading.Lock(), [threading.Thread(target=keep_sending, args=[it]) for it in clients]
    try:
        for sender in senders:
            sender.start()
        more_arrive()
        nodes[0].kill()
        more_arrive()
        eventually("the lost node has left the route", lambda: nodes[1].brokers() == {nodes[1].address_for("java")})
        nodes[0].start()
        more_arrive()
        nodes[1].kill()
        more_arrive()
    finally:
        stop.set()
    nodes[0].until(committed["java-5"][0], "delivered")
    for puppet in puppets.values():
        assert not [label for label in puppet.labels("got") if int(label.rsplit("-")[-1]) % 3 == 2], "rolled back"

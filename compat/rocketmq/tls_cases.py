"""Stock clients on ports that have `[tls]`."""

from journeys import CONFIG, connect, send
from stage import SCRIPTS, Stage, Tmc, eventually

CLIENTS = ["java-5", "grpc-java"]
TLS = """routes = [{ topic = 'orders', destination = 'queue' }]
[tls]
cert_file = 'server.pem'
key_file = 'server.key'
"""


def a_transaction_is_checked_and_consumed(client: str, stage: Stage) -> None:
    assert stage.spawn("openssl", SCRIPTS / "services", "certificates", stage.folder).wait() == 0
    # The gRPC client can present no certificate.
    tmc = Tmc(stage, CONFIG + TLS + ("" if client.startswith("grpc") else "client_ca_file = 'ca.pem'"))
    files = {"trustCertPath": "ca.pem", "certPath": "client.pem", "keyPath": "client.key"}
    options = ["-Dtls.enable=true", "-Dtls.test.mode.enable=false", "-Dtls.client.authServer=true"]
    options += [f"-Dtls.client.{name}={stage.folder / file}" for name, file in files.items()]
    stage.environment["JAVA_TOOL_OPTIONS"] = " ".join(options)
    puppet = connect(stage, client, tmc.address_for(client), "orders")
    stage.decide("checked", "commit")
    send(puppet, "orders", "in", "commit")
    send(puppet, "orders", "checked", "unknown")
    eventually("both have come", lambda: {"in", "checked"} <= set(puppet.labels("got")))

"""Runs the cases side by side. Arguments narrow them to those with such a word in their name."""

import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import grpc_cases
import journeys
import remoting_cases
import tls_cases
from scene import Scene, Theatre
from stage import Stage


def passes(name: str, case: Callable[[Stage], None], stage: Stage) -> bool:
    began = time.monotonic()
    try:
        case(stage)
        print(f"{name} ... ok ({time.monotonic() - began:.0f}s)\n", end="", flush=True)
        return True
    except Exception:  # noqa: BLE001 - any failure is the case's
        logs = [f"--- {log.name}\n{log.read_text(errors='replace')[-1500:]}" for log in stage.folder.glob("*.log")]
        print("\n".join([f"{name} ... FAILED", traceback.format_exc(limit=-3), *logs]), flush=True)
        return False
    finally:
        stage.close()


def main(root: Path, words: list[str]) -> int:
    # PostgreSQL runs as another user.
    root.chmod(0o755)
    shared = Stage(root / "shared")
    theatre = Theatre(shared)

    def in_scene(case: Callable[[Scene], None], client: str, stage: Stage) -> None:
        case(theatre.scene(client, stage.folder.name))

    cases: dict[str, Callable[[Stage], None]] = {}
    for client in journeys.CLIENTS:
        cases[f"journey-{client}"] = partial(journeys.through_every_outcome_and_restart, client, theatre)
    cases["failover"] = journeys.clients_follow_a_failover
    for case, clients in remoting_cases.CASES + grpc_cases.CASES:
        cases |= {f"{case.__name__}-{client}": partial(in_scene, case, client) for client in clients}
    cases["certificate"] = grpc_cases.the_configured_certificate_is_served
    for client in tls_cases.CLIENTS:
        cases[f"tls-{client}"] = partial(tls_cases.a_transaction_is_checked_and_consumed, client)
    chosen = [name for name in cases if not words or any(word in name for word in words)]
    try:
        with ThreadPoolExecutor(14) as pool:
            results = list(pool.map(lambda name: passes(name, cases[name], Stage(root / name)), chosen))
    finally:
        shared.close()
    print(f"{results.count(True)} passed, {results.count(False)} failed")
    return 0 if results and all(results) else 1


with tempfile.TemporaryDirectory(prefix="tmc-rocketmq-", ignore_cleanup_errors=True) as folder:
    sys.exit(main(Path(folder), sys.argv[1:]))

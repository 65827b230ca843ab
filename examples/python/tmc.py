"""Sends messages with a PostgreSQL transaction, through TMC's HTTP interface and the fence."""

import http.client
import json
import logging
import os
import urllib.error
import urllib.request
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import psycopg

URL = os.environ.get("TMC_URL", "http://127.0.0.1:7400")
# It must be the application of TMC_KEY, since a check-back looks for the fence row under that name.
APP = os.environ.get("TMC_APP", "default")
STREAM, FENCE = "orders", "shop"


class TmcError(Exception):
    """TMC refused a call, or did not answer."""


@contextmanager
def fenced(database: psycopg.Connection, messages: Sequence[Mapping[str, object]]) -> Iterator[None]:
    """Runs the block as one transaction, and sends the messages if, and only if, that commits."""
    if database.info.transaction_status != psycopg.pq.TransactionStatus.IDLE:
        # The block would be a savepoint, whose end commits nothing.
        raise ValueError("the connection is already in a transaction")
    transaction_id = str(uuid.uuid4())
    _post("", {"id": transaction_id, "fence": FENCE, "messages": messages})
    reached_commit = False
    try:
        with database.transaction():
            yield
            # Last, so that it also fails if an error that was caught has aborted the transaction.
            database.execute(
                "INSERT INTO tmc_fence (app, stream, id, outcome) VALUES (%s, %s, %s, 'commit')",
                (APP, STREAM, transaction_id),
            )
            reached_commit = True
    finally:
        # A COMMIT that fails may have worked, so that is left to TMC's check-back.
        if not reached_commit:
            _decide(transaction_id, "rollback")
    if reached_commit:
        _decide(transaction_id, "commit")


def _decide(transaction_id: str, decision: str) -> None:
    try:
        _post(f"/{transaction_id}/{decision}", {})
    except TmcError as error:
        logging.getLogger(__name__).warning("a check-back will settle %s: %s", transaction_id, error)


def _post(path: str, body: Mapping[str, object]) -> None:
    request = urllib.request.Request(f"{URL}/v1/streams/{STREAM}/transactions{path}", json.dumps(body).encode())
    if key := os.environ.get("TMC_KEY"):
        request.add_header("Authorization", f"Bearer {key}")
    try:
        urllib.request.urlopen(request, timeout=10).close()
    except urllib.error.HTTPError as error:
        raise TmcError(f"TMC answered {error.code}: {error.read().decode(errors='replace')}") from error
    except (OSError, http.client.HTTPException) as error:
        raise TmcError(f"TMC did not answer: {error}") from error

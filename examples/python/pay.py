"""Records a payment and announces it: python pay.py NAME"""

import os
import sys

import psycopg

import tmc


def pay(name: str) -> None:
    message = {"topic": "paid", "body": {"name": name}}
    with psycopg.connect(os.environ["DATABASE_URL"], autocommit=True) as database, tmc.fenced(database, [message]):
        database.execute("INSERT INTO payments (name) VALUES (%s)", (name,))


if __name__ == "__main__":
    if len(sys.argv) != 2 or "DATABASE_URL" not in os.environ:
        sys.exit("usage: DATABASE_URL=postgres://... python pay.py NAME")
    pay(sys.argv[1])

"""Reaches into the database from outside the app."""

import sqlite3
from contextlib import closing

from tests.support.scripted import PATIENCE_SECONDS


def run_sql(path, script):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)


def query(path, sql):
    with closing(sqlite3.connect(path, timeout=PATIENCE_SECONDS)) as connection:
        return connection.execute(sql).fetchall()

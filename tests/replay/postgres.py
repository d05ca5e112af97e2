"""A real Postgres in a temporary cluster, on loopback."""

import contextlib
import glob
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import psycopg
import pytest

PASSWORD = "s3cret-pw"


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Postgres:
    def __init__(self, programs, folder):
        self._programs, self._data = programs, folder / "data"
        self._user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
        self.port = free_port()
        (folder / "password").write_text(PASSWORD)
        if self._user:
            shutil.chown(folder, self._user)
        self._run(
            "initdb", "-U", "gate", "-A", "md5", "-E", "UTF8", "--no-sync", f"--pwfile={folder}/password"
        )

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k '' -F"
        self._run("pg_ctl", "start", "--wait", "-o", options, "-l", self._data / "log")

    def stop(self):
        self._run("pg_ctl", "stop", "--wait", "-m", "fast")

    def url(self, database):
        return f"postgresql://gate:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def empty_database(self):
        """Emptying one is much quicker than creating and deleting many."""
        sql(self.url("postgres"), "DROP SCHEMA IF EXISTS exp, public CASCADE; CREATE SCHEMA public")
        return self.url("postgres")

    def _run(self, program, *arguments):
        command = [self._programs / program, "-D", self._data, *arguments]
        subprocess.run(command, user=self._user, cwd="/", check=True, stdout=subprocess.DEVNULL)


def sql(url, statement):
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else None


@contextlib.contextmanager
def temporary_postgres():
    initdb = shutil.which("initdb") or max(glob.glob("/usr/lib/postgresql/*/bin/initdb"), default=None)
    if initdb is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Postgres is not installed; see `make test`")
    with tempfile.TemporaryDirectory() as folder:
        server = Postgres(Path(initdb).resolve().parent, Path(folder))
        server.start()
        try:
            yield server
        finally:
            server.stop()

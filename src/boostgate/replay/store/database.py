"""Connecting to the results database, and bringing its tables up to date."""

from __future__ import annotations

import contextlib
import os
import threading
from collections.abc import Iterator
from pathlib import Path

import sqlalchemy as sa

from boostgate.errors import ParameterError, import_extra
from boostgate.replay.errors import RunError, one_line
from boostgate.replay.store import tables
from boostgate.replay.store.exp import ExpTables
from boostgate.support.urls import without_password

DEFAULT_FILE = "boostgate.db"
_WAIT_SECONDS = 60  # for another gate's lock, which it holds while it talks to the registry
_POSTGRES_LOCK = 0x626F6F7374  # "boost"
_ALEMBIC_LOCK = threading.Lock()  # Alembic keeps the running migration in module globals


def database_url(db: str | os.PathLike[str] | None) -> sa.URL:
    """The given URL or SQLite file, else BOOSTGATE_DB, else a file in the working folder."""
    text = os.fspath(db or os.environ.get("BOOSTGATE_DB") or DEFAULT_FILE)
    if "://" not in text and "password=" not in text:
        return sa.URL.create("sqlite", database=os.path.abspath(os.path.expanduser(text)))
    try:
        url = sa.make_url(text)
    except (sa.exc.ArgumentError, ValueError):
        url = None
    # The tail of a password with a bare @ lands in the host, and would be printed in the driver's errors.
    if url is None or "@" in (url.host or ""):
        raise ParameterError(
            "The database URL can't be read. Write it as postgresql://user:password@host:port/name, "
            "with special characters escaped (@ as %40), or give the path of an SQLite file."
        )
    if url.drivername in ("postgres", "postgresql"):
        import_extra("psycopg", "postgres")
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() == "postgresql":
        return url
    if url.get_backend_name() != "sqlite":
        raise ParameterError(f"Results are stored in SQLite or Postgres, not in {url.get_backend_name()!r}.")
    if url.database in (None, "", ":memory:"):
        raise ParameterError("An in-memory database would lose the results. Give the path of a file.")
    return url.set(database=os.path.abspath(str(url.database)))


class Database:
    """The results database, created or migrated on first use. It holds no connection between transactions."""

    def __init__(self, db: str | os.PathLike[str] | None = None) -> None:
        self._url = database_url(db)
        self._is_sqlite = self._url.get_backend_name() == "sqlite"
        self._exp_schema = None if self._is_sqlite else "exp"  # SQLite has no schemas
        self._exp: ExpTables | None = None
        self.name = str(self._url.database) if self._is_sqlite else without_password(str(self._url))
        try:
            self._engine = sa.create_engine(
                self._url, poolclass=sa.NullPool, connect_args=self._connect_arguments(), hide_parameters=True
            )
        except (ImportError, sa.exc.ArgumentError) as error:
            raise ParameterError(f"The database URL {self.name} can't be used: {one_line(error)}.") from None

    @property
    def is_missing_file(self) -> bool:
        return self._is_sqlite and not os.path.exists(self.name)

    @property
    def exp(self) -> ExpTables:
        assert self._exp is not None, "only known inside a transaction"
        return self._exp

    @contextlib.contextmanager
    def transaction(self, *, write: bool = True) -> Iterator[sa.Connection]:
        """Writers take turns, so that what one reads stays true until it commits."""
        if self._exp is None:
            self._prepare()
        with self._begin(write) as connection:
            yield connection

    def _connect_arguments(self) -> dict[str, object]:
        if self._is_sqlite:
            return {"timeout": _WAIT_SECONDS, "isolation_level": None}
        if "psycopg" not in self._url.drivername:
            return {}
        limits = {"connect_timeout": 10, "tcp_user_timeout": _WAIT_SECONDS * 1000}
        return {key: value for key, value in limits.items() if key not in self._url.query}

    @contextlib.contextmanager
    def _begin(self, write: bool) -> Iterator[sa.Connection]:
        try:
            with self._engine.begin() as connection:
                if self._is_sqlite:
                    connection.exec_driver_sql("BEGIN IMMEDIATE" if write else "BEGIN")
                elif write:
                    connection.exec_driver_sql(f"SET LOCAL lock_timeout = '{_WAIT_SECONDS}s'")
                    connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_POSTGRES_LOCK})")
                yield connection
        except sa.exc.SQLAlchemyError as error:
            cause = one_line(getattr(error, "orig", None) or error)
            raise RunError(f"The results database {self.name} failed: {cause}") from None

    def _prepare(self) -> None:
        if self.is_missing_file:
            with contextlib.suppress(OSError):  # SQLite's own error follows
                Path(self.name).parent.mkdir(parents=True, exist_ok=True)
        exp_tables = tables.exp_tables(self._exp_schema)
        with self._begin(write=False) as connection:
            present = sa.inspect(connection).get_table_names(self._exp_schema)
            is_ready = _revision(connection) == tables.REVISION and all(
                table.name in present for table in exp_tables.tables.values()
            )
        with self._begin(write=not is_ready) as connection:
            if not is_ready:
                self._migrate(connection)
                if self._exp_schema and not sa.inspect(connection).has_schema(self._exp_schema):
                    connection.execute(sa.schema.CreateSchema(self._exp_schema))
                exp_tables.create_all(connection)
            exp = ExpTables(connection, self._exp_schema)
        self._exp = exp

    def _migrate(self, connection: sa.Connection) -> None:
        from alembic import command
        from alembic.config import Config

        found = _revision(connection)
        if found is not None and found > tables.REVISION:
            raise ParameterError(
                f"The results database {self.name} is at version {found}, and this boostgate knows versions "
                f"up to {tables.REVISION}. Upgrade boostgate."
            )
        config = Config(attributes={"connection": connection})
        config.set_main_option(
            "script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%")
        )
        with _ALEMBIC_LOCK:
            command.upgrade(config, "head")


def _revision(connection: sa.Connection) -> str | None:
    if not sa.inspect(connection).has_table(tables.REVISION_TABLE):
        return None
    return connection.scalar(sa.select(sa.column("version_num")).select_from(sa.table(tables.REVISION_TABLE)))

"""Tables in a database. Names are quoted and values bound, and no message holds a password."""

import re
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import quote

import polars as pl

from kinrl.errors import InputError, import_extra
from kinrl.logs.cells.tables import Table
from kinrl.logs.labels import listing, quoted
from kinrl.logs.sources import frames

_URL = re.compile(r"[A-Za-z][\w+]+://")
_BATCH_ROWS = 100_000


def is_database(source: Any) -> bool:
    if isinstance(source, str):
        return bool(_URL.match(source))
    homes = {kind.__module__.lstrip("_").split(".")[0] for kind in type(source).__mro__}
    return bool(homes & {"sqlalchemy", "sqlite3", "duckdb", "psycopg"})


def shown(source: Any) -> str:
    """Without the user, the password or any options."""
    if not isinstance(source, str):
        return "the database"
    return re.sub(r"://.*@", "://", source, flags=re.DOTALL).partition("?")[0] if is_database(source) else source


def read_database(source: Any, table: str | None, query: str | None) -> Table:
    name = shown(source)
    if type(source).__name__ == "DuckDBPyRelation":
        frame = source.pl()
    else:
        with connected(source) as connection:
            frame = _read(connection, query or f"SELECT * FROM {_existing(connection, table, name)}")
        name += f", table {quoted(table)}" if table else ""
    return replace(frames.polars_table(frame), name=name, place=lambda row: f"{name}, row {row + 1}", frame=None)


@contextmanager
def appending(source: Any, table: str) -> Iterator[tuple[pl.DataFrame | None, Callable[[pl.DataFrame], None]]]:
    """One transaction, in which no other may append. Yields the table's rows, if it exists, and a way to add some.

    The table is made, or given the columns that it lacks.
    """
    import sqlalchemy as sql

    with connected(source, writing=True) as connection:
        if not isinstance(connection, sql.Connection):
            raise InputError("Decisions are appended through a URL, or through an engine of SQLAlchemy.")
        if connection.dialect.name == "postgresql":
            connection.execute(sql.text("SELECT pg_advisory_xact_lock(hashtext(:name))"), {"name": table})
        name, quote_name = _name(connection, table), connection.dialect.identifier_preparer.quote_identifier
        held = _read(connection, f"SELECT * FROM {name}") if table in _tables(connection, table) else None

        def append(frame: pl.DataFrame) -> None:
            known = {} if held is None else {each.casefold(): each for each in held.columns}
            frame = frame.rename(lambda column: known.get(column.casefold(), column))
            kinds = {column: f"{quote_name(column)} {_type_of(dtype)}" for column, dtype in frame.schema.items()}
            if held is None:
                _run(connection, f"CREATE TABLE {name} ({', '.join(kinds.values())})")
            for column in () if held is None else (each for each in frame.columns if each not in held.columns):
                _run(connection, f"ALTER TABLE {name} ADD COLUMN {kinds[column]}")
            _insert(connection, f"{name} ({', '.join(map(quote_name, frame.columns))})", frame)

        yield held, append
        connection.commit()


@contextmanager
def connected(source: Any, *, writing: bool = False) -> Iterator[Any]:
    """What is not committed is rolled back. A driver's own connection is used as it is."""
    import sqlalchemy as sql

    engine = None
    try:
        if isinstance(source, str):
            engine = _engine(source, writing)
        if isinstance(own := engine or source, sql.Engine):
            with own.connect() as connection:
                yield connection
        else:
            yield source
    except InputError:
        raise
    except Exception as error:  # Each driver has errors of its own.
        if not is_database(error) and not isinstance(error, pl.exceptions.PolarsError):
            raise
        reason = str(getattr(error, "orig", error)).strip().partition("\n")[0]
        raise InputError(
            f"{shown(source)} cannot be {'written' if writing else 'read'}: {_scrubbed(reason, source)}"
        ) from None
    finally:
        if engine is not None:
            engine.dispose()


def _engine(source: str, writing: bool) -> Any:
    import sqlalchemy as sql

    try:
        url = sql.make_url(re.sub("^postgres(ql)?://", "postgresql+psycopg://", source))
    except (ValueError, sql.exc.ArgumentError):
        raise InputError(f"{shown(source)} is no database URL, such as sqlite:///shop.db.") from None
    if "@" in (url.host or ""):
        raise InputError(f"The password for {shown(source)} has an @. Write that as %40.")
    kind, path = url.get_backend_name(), Path(url.database or "")
    if kind in ("sqlite", "duckdb") and not path.is_file():
        raise InputError(f"There is no database {path}. Three slashes begin a relative path, and four an absolute one.")
    if kind == "sqlite":
        # Python's driver would begin no transaction before a read, or before making a table.
        address = f"file:{quote(str(path))}?mode={'rw' if writing else 'ro'}"
        engine = sql.create_engine(
            url, creator=lambda: sqlite3.connect(address, timeout=60, isolation_level=None, uri=True)
        )
        sql.event.listen(
            engine, "begin", lambda connection: connection.exec_driver_sql("BEGIN" + " IMMEDIATE" * writing)
        )
        return engine
    if kind == "duckdb":
        import_extra("duckdb_engine", "duckdb")
        return sql.create_engine(url, connect_args={"config": {"autoinstall_known_extensions": False}})
    if kind == "postgresql":
        import_extra(url.get_driver_name(), "postgres")
        return sql.create_engine(url, execution_options={"postgresql_readonly": not writing})
    return sql.create_engine(url)


def _scrubbed(text: str, source: Any) -> str:
    secrets = re.findall(r"://[^:/@]*:(.+)@|[?&](?:password|pwd)=([^&]+)", source if isinstance(source, str) else "")
    for secret in (each for pair in secrets for each in pair if each):
        text = text.replace(secret, "***")
    return text


def _run(connection: Any, statement: str) -> Any:
    if hasattr(connection, "exec_driver_sql"):
        return connection.exec_driver_sql(statement, execution_options={"no_parameters": True}).cursor
    return connection.execute(statement)


def _read(connection: Any, query: str) -> pl.DataFrame:
    """A column of SQLite may mix types, which then become text."""
    cursor = _run(connection, query)
    if cursor is None or cursor.description is None:
        raise InputError("--query must be a SELECT.")
    names, batches = [each[0] for each in cursor.description], []
    while rows := cursor.fetchmany(_BATCH_ROWS):
        columns = zip(names, zip(*rows, strict=True), strict=True)
        batches.append(pl.DataFrame([_series(name, cells) for name, cells in columns]))
    return pl.concat(batches, how="vertical_relaxed") if batches else pl.DataFrame(schema=names)


def _series(name: str, cells: tuple[Any, ...]) -> pl.Series:
    series = pl.Series(name, cells, strict=False)
    return pl.Series(name, [each and str(each) for each in cells]) if series.dtype == pl.Object else series


def _name(connection: Any, table: str) -> str:
    """`a.b` is table `b` of schema `a`, unless a table has that very name."""
    whole = "." not in table or table in _tables(connection, "")
    return ".".join('"' + part.replace('"', '""') + '"' for part in ([table] if whole else table.split(".", 1)))


def _tables(connection: Any, near: str) -> list[str]:
    """With those of the schema that `near` may name."""
    if (hasattr(connection, "dialect") and connection.dialect.name == "sqlite") or isinstance(
        connection, sqlite3.Connection
    ):
        return _read(connection, "SELECT name FROM sqlite_master WHERE type IN ('table', 'view')")["name"].to_list()
    query = "SELECT table_schema, table_name, table_schema = current_schema() FROM information_schema.tables"
    found = _run(connection, query).fetchall()
    return [name for _, name, own in found if own] + [
        f"{schema}.{name}" for schema, name, _ in found if near.startswith(f"{schema}.")
    ]


def _existing(connection: Any, table: str | None, name: str) -> str:
    tables = _tables(connection, table or "")
    if table is None or table not in tables:
        problem = (
            "Name a table with --table, or give --query" if table is None else f"There is no table {quoted(table)}"
        )
        raise InputError(f"{name}: {problem}. Its tables are {listing(tables) or 'none'}.")
    return _name(connection, table)


def _type_of(dtype: pl.DataType) -> str:
    if dtype.is_numeric():
        return "BIGINT" if dtype.is_integer() else "DOUBLE PRECISION"
    names: dict[Any, str] = {pl.Boolean: "BOOLEAN", pl.Date: "DATE", pl.Datetime: "TIMESTAMP"}
    return names.get(dtype.base_type(), "TEXT")


def _insert(connection: Any, target: str, frame: pl.DataFrame) -> None:
    if connection.dialect.driver == "psycopg":
        with connection.connection.cursor().copy(f"COPY {target} FROM STDIN (FORMAT csv)") as copy:
            for batch in frame.iter_slices(_BATCH_ROWS):
                copy.write(batch.write_csv(include_header=False))
        return
    frame = frame.with_columns((pl.selectors.temporal() | pl.selectors.decimal()).cast(pl.String))
    mark = "?" if connection.dialect.name in ("sqlite", "duckdb") else "%s"
    for batch in frame.iter_slices(_BATCH_ROWS):
        connection.connection.cursor().executemany(
            f"INSERT INTO {target} VALUES ({', '.join([mark] * frame.width)})", batch.rows()
        )

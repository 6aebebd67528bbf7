"""A model as one SELECT, preprocessing included, that adds a `cluster` column to a table.

For each row, nested selects make keys of the features' cells (k0, k1...), read their numbers and levels (f0...),
encode those (e0...), and scale them (p0...). The nearest centre is then the first of a sorted list.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from clusterd.errors import InvalidInputError, not_applicable
from clusterd.model.model import Model
from clusterd.preprocess.encoders.base import Encoder
from clusterd.preprocess.gaps import tie_margin
from clusterd.tables.rows import Decimal

Dialect = Literal["sqlite", "postgresql", "duckdb"]
MOST_COLUMNS = 1500  # PostgreSQL's rows hold 1,600


def _quoted(text: str, mark: str) -> str:
    if "\0" in text:
        raise InvalidInputError("not_applicable", "A name or level holds a NUL character, which SQL cannot write.")
    return mark + text.replace(mark, 2 * mark) + mark


def _name(text: str) -> str:
    return _quoted(text, '"')


def _literal(text: str) -> str:
    return _quoted(text, "'")


def _one_of(expression: str, texts: Iterable[str]) -> str:
    return f"{expression} IN ({', '.join(map(_literal, dict.fromkeys(texts)))})"


def _aliased(prefix: str, expressions: Iterable[str]) -> list[str]:
    return [f"{expression} AS {prefix}{j}" for j, expression in enumerate(expressions)]


def _sum(terms: Sequence[str]) -> str:
    """As a balanced tree, since parsers limit how deep an expression may be."""
    half = len(terms) // 2
    return f"({_sum(terms[:half])}\n      + {_sum(terms[half:])})" if half else terms[0]


@dataclass(frozen=True)
class _Database(ABC):
    """What differs between databases; above all, how a feature's column is found whatever its case and spacing."""

    table: Sequence[str]  # its name, after any schema's
    features: Sequence[Encoder]

    # Keeps the planner from merging a select into the one around it, where each use would compute it anew.
    fence = " OFFSET 0"

    @property
    def source(self) -> str:
        return ".".join(map(_name, self.table))

    def number(self, value: float) -> str:
        return f"CAST('{float(value)!r}' AS DOUBLE PRECISION)"

    def as_number(self, key: str) -> str:
        return f"CAST({key} AS DOUBLE PRECISION)"

    def key(self, cell: str) -> str:
        """The cell as lower-case text with single spaces; '' for NULL."""
        return f"lower(trim(regexp_replace(COALESCE(CAST({cell} AS TEXT), ''), '[[:space:]]+', ' ', 'g')))"

    def select(self, columns: Sequence[str], inner: str | None = None) -> str:
        listing = ",\n      ".join(columns)
        return f"SELECT\n      {listing}" + (f"\n    FROM ({inner}) AS below" if inner else "") + self.fence

    @abstractmethod
    def keys(self) -> str:
        """A select of the keys of the row's cells, as k0, k1 and so on."""

    def labelled(self, cluster: str) -> str:
        """The table, as t, with this expression as its last column."""
        return f'SELECT t.*, {cluster} AS "cluster"\nFROM {self.source} AS t\n'


class _PostgreSQL(_Database):
    """A name made without quotes is in lower case, and one made with them is not. As JSON, a row shows which."""

    def _column_of(self, feature: Encoder) -> str:
        """Its name in the table, which is looked up once. A name is cut off at 63 bytes."""
        header, name = (f"CAST({_literal(text)} AS NAME)" for text in (feature.header or feature.name, feature.name))
        names = f"jsonb_object_keys((SELECT to_jsonb(one.*) FROM {self.source} AS one LIMIT 1)) AS name"
        matches = f"{self.key('name')} IN ({self.key(header)}, {self.key(name)})"
        found = f"SELECT name FROM {names} WHERE {matches} ORDER BY name <> {header} LIMIT 1"
        failure = f"CAST(CAST(concat('no such column: ', {name}) AS INTEGER) AS TEXT)"
        return f"COALESCE(({found}), {failure})"

    def keys(self) -> str:
        keys = (self.key(f"fields ->> {self._column_of(feature)}") for feature in self.features)
        return self.select(_aliased("k", keys), self.select(["to_jsonb(t.*) AS fields"]))


class _DuckDB(_Database):
    """A pattern finds each column, which joins the row as clusterd_0, clusterd_1 and so on while it is labelled."""

    fence = ""  # it computes each expression once anyway

    def keys(self) -> str:
        return self.select(_aliased("k", (self.key(f"t.clusterd_{j}") for j in range(len(self.features)))))

    @staticmethod
    def _column_of(feature: Encoder) -> str:
        words = ("".join(c if c.isalnum() else f"\\x{{{ord(c):x}}}" for c in word) for word in feature.name.split())
        pattern = r"(?i)^[\s\pZ]*" + r"[\s\pZ]+".join(words) + r"[\s\pZ]*$"
        return f"COLUMNS({_literal(pattern)})"

    def labelled(self, cluster: str) -> str:
        """In the table's order, which DuckDB's users count on, and which a subquery would lose."""
        found = ",\n      ".join(_aliased("clusterd_", map(self._column_of, self.features)))
        rows = f"SELECT *, row_number() OVER () AS clusterd_row,\n      {found}\n    FROM {self.source}"
        added = ", ".join(f"clusterd_{j}" for j in ("row", *range(len(self.features))))
        return f'SELECT t.* EXCLUDE ({added}), {cluster} AS "cluster"\nFROM ({rows}) AS t\nORDER BY t.clusterd_row\n'


class _SQLite(_Database):
    """Names match whatever their case. One that had odd spacing is taken as it was spelled, or as it is shown."""

    fence = " LIMIT -1 OFFSET 0"

    def number(self, value: float) -> str:
        return f"({float(value)!r})"

    def key(self, cell: str) -> str:
        text = f"COALESCE(CAST({cell} AS TEXT), '')"
        for space in ("char(9)", "char(10)", "char(13)", "'  '", "'  '"):
            text = f"replace({text}, {space}, ' ')"
        return f"lower(trim({text}))"

    @staticmethod
    def _failure(message: str) -> str:
        """Ends the query. A SELECT cannot raise, but a bad JSON path does, and its error shows the text."""
        return f"json_extract('0', {message})"

    def as_number(self, key: str) -> str:
        """SQLite's own cast would read 1,200 as 1, and a word as 0."""
        failure = self._failure(f"'not a plain number: ' || {key}")
        return f"CASE WHEN {key} GLOB '*[^0-9e.+-]*' THEN {failure} ELSE {super().as_number(key)} END"

    @staticmethod
    def _spellings(feature: Encoder) -> list[str]:
        return [feature.header, feature.name] if feature.header and feature.header != feature.name else []

    def _cell(self, feature: Encoder) -> str:
        if not (spellings := self._spellings(feature)):
            return f"t.{_name(feature.name)}"
        columns = f"pragma_table_xinfo({', '.join(map(_literal, reversed(self.table)))})"
        is_absent = f"NOT EXISTS (SELECT 1 FROM {columns} WHERE {_one_of('name COLLATE NOCASE', spellings)})"
        failure = self._failure(_literal(f"no such column: {feature.name}"))
        return f"COALESCE({', '.join(map(_name, spellings))}, CASE WHEN {is_absent} THEN {failure} END)"

    def _key_of(self, feature: Encoder) -> str:
        """A number stays one, since its text has only 15 digits."""
        cell = self._cell(feature)
        key = self.key(cell)
        return f"CASE WHEN typeof({cell}) = 'real' THEN {cell} ELSE {key} END" if feature.reads_numbers else key

    def keys(self) -> str:
        return self.select(_aliased("k", map(self._key_of, self.features)))

    def labelled(self, cluster: str) -> str:
        """The join supplies, as NULL, whichever spellings the table does not have."""
        nulls = [f"NULL AS {_name(name)}" for feature in self.features for name in self._spellings(feature)]
        return super().labelled(cluster) + (f"NATURAL LEFT JOIN (SELECT {', '.join(nulls)})\n" if nulls else "")


_DATABASES: dict[Dialect, type[_Database]] = {"sqlite": _SQLite, "postgresql": _PostgreSQL, "duckdb": _DuckDB}


@dataclass(frozen=True)
class _Writer:
    """Writes the model's preprocessing, and is the `Sql` that its encoders see. Feature j has its cell's key in kj."""

    model: Model
    database: _Database

    @property
    def markers(self) -> Sequence[str]:
        return self.model.preprocessor.markers

    @property
    def decimal(self) -> Decimal:
        return self.model.preprocessor.decimal

    def number(self, value: float) -> str:
        return self.database.number(value)

    def as_number(self, key: str) -> str:
        return self.database.as_number(key)

    def one_of(self, key: str, texts: Iterable[str]) -> str:
        return _one_of(key, texts)

    def values(self) -> list[str]:
        """Returns what each feature reads its cell as, which is NULL for a missing one."""
        return [feature.sql_value(f"k{j}", self) for j, feature in enumerate(self.model.preprocessor.features)]

    def encoded(self) -> Iterator[str]:
        """Yields the encoded columns, from values that are named f0, f1 and so on. A skipped cell's are NULL."""
        skips_missing = self.model.preprocessor.skips_missing
        for j, feature in enumerate(self.model.preprocessor.features):
            for column in feature.sql_columns(f"f{j}", self):
                yield f"CASE WHEN f{j} IS NOT NULL THEN {column} END" if skips_missing else column

    def has_label(self) -> str:
        """A model that imputes needs a value in some feature, and any other needs one in each."""
        preprocessor = self.model.preprocessor
        n = len(preprocessor.features)
        present = _sum([f"CASE WHEN f{j} IS NULL THEN 0 ELSE 1 END" for j in range(n)])
        return f"{present} >= {1 if preprocessor.missing == 'impute' else n}"

    def prepared(self) -> list[str]:
        """From the encoded columns, which are named e0, e1 and so on."""
        if self.model.predictor.metric == "haversine":
            return ["cos(radians(e0)) * cos(radians(e1))", "cos(radians(e0)) * sin(radians(e1))", "sin(radians(e0))"]
        return [self._scaled(j) for j in range(len(self.model.preprocessor.scaling.factors))]

    def _scaled(self, j: int) -> str:
        scaling, number, value = self.model.preprocessor.scaling, self.number, f"e{j}"
        for beyond, limit in (("<", scaling.lows[j]), (">", scaling.highs[j])):
            if not math.isnan(limit):
                value = f"CASE WHEN e{j} {beyond} {number(limit)} THEN {number(limit)} ELSE {value} END"
        if knee := scaling.knees[j]:
            value = f"sign({value}) * ln(1 + abs({value}) / {number(knee)})"
        return f"({value} - {number(scaling.offsets[j])}) * {number(scaling.factors[j] / self.model.predictor.unit)}"


def to_sql(model: Model, dialect: Dialect, table: str) -> str:
    """Returns the SELECT that labels the rows of `table`, which may be schema.table."""
    predictor, features = model.predictor, model.preprocessor.features
    columns = range(predictor.centres.shape[1])
    costs = [predictor.sql_cost(f"p{j}", f"c{j}") for j in columns]
    if predictor.centres.shape[1] > MOST_COLUMNS:
        raise not_applicable(
            "SQL form", f"it has {predictor.centres.shape[1]} columns, and databases take about {MOST_COLUMNS}"
        )

    database = _DATABASES[dialect](table.split("."), features)
    if model.preprocessor.skips_missing:
        margin = database.number(tie_margin(predictor.centres))
        costs = [*(f"COALESCE({cost}, 0)" for cost in costs), f"place * {margin}"]

    writer = _Writer(model, database)
    row = database.select(_aliased("f", writer.values()), database.keys())
    row = database.select([*_aliased("e", writer.encoded()), f"{writer.has_label()} AS has_label"], row)
    row = database.select([*_aliased("p", writer.prepared()), "has_label"], row)

    centres = ",\n      ".join(
        f"({at}, {cluster}, {', '.join(map(database.number, centre))})"
        for at, (cluster, centre) in enumerate(zip(predictor.ids, predictor.centres, strict=True))
    )
    return database.labelled(f"""(
  WITH clusterd_centres (place, id, {", ".join(f"c{j}" for j in columns)}) AS (VALUES
      {centres})
  SELECT CASE WHEN has_label THEN id END FROM ({row}) AS prepared CROSS JOIN clusterd_centres
  ORDER BY {_sum(costs)}, place
  LIMIT 1)""")

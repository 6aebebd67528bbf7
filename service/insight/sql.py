"""A model as one SELECT, preparation included, that adds a `cluster` column to a table."""

import string
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from service.errors import InvalidInputError, not_applicable
from service.insight.model import Model
from service.tables.cells import BLANKS, NO_NUMBER
from service.tables.encoding import Feature
from service.tables.roles import MISSING_LEVEL
from service.tables.rows import name_key

Dialect = Literal["sqlite", "postgresql", "duckdb"]
MOST_COLUMNS = 1500  # PostgreSQL's rows hold 1,600
_TERMS = {"euclidean": "(p{0} - c{0}) * (p{0} - c{0})", "manhattan": "abs(p{0} - c{0})"}
_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)


def _quoted(text: str, mark: str) -> str:
    if "\0" in text:
        raise InvalidInputError("not_applicable", "A name or level holds a NUL character, which SQL cannot write.")
    return mark + text.replace(mark, 2 * mark) + mark


def _one_of(expression: str, texts: Sequence[str]) -> str:
    literals = (_quoted(text, "'") for text in dict.fromkeys(texts))
    return f"{expression} IN ({', '.join(literals)})"


def _sum(terms: Sequence[str]) -> str:
    """As a balanced tree, since parsers limit how deep an expression may be."""
    half = len(terms) // 2
    return f"({_sum(terms[:half])}\n      + {_sum(terms[half:])})" if half else terms[0]


@dataclass(frozen=True)
class _Writer:
    model: Model
    dialect: Dialect

    def number(self, value: float) -> str:
        return f"({float(value)!r})" if self.dialect == "sqlite" else f"CAST('{float(value)!r}' AS DOUBLE PRECISION)"

    def _key(self, feature: Feature) -> str:
        """The cell as lower-case text with single spaces; '' for NULL."""
        text = f"""COALESCE(CAST(t.{_quoted(feature.name, '"')} AS TEXT), '')"""
        if self.dialect == "sqlite":
            return f"lower(trim(replace(replace(replace({text}, char(9), ' '), '  ', ' '), '  ', ' ')))"
        return f"lower(trim(regexp_replace({text}, '[[:space:]]+', ' ', 'g')))"

    def _spellings(self, level: str, levels: Sequence[str]) -> list[str]:
        # SQLite lowers ASCII only, and has 1 and 0 for booleans; so does PostgreSQL's lower in the C locale.
        cased = [" ".join(form.split()).translate(_ASCII_LOWER) for form in (level, level.upper(), level.title())]
        as_number = {"true": ["1"], "false": ["0"]}.get(name_key(level), [])
        taken = set(map(name_key, levels)) if as_number else set()
        return [name_key(level), f"{name_key(level)}.", *cased, *(digit for digit in as_number if digit not in taken)]

    def value(self, feature: Feature) -> str:
        """A number feature, or NULL where it is missing."""
        value = f"""CAST(t.{_quoted(feature.name, '"')} AS DOUBLE PRECISION)"""
        is_marker = _one_of(self._key(feature), [*NO_NUMBER, *self.model.preparation.markers])
        value = f"CASE WHEN {is_marker} THEN NULL ELSE {value} END"
        for code in feature.codes:
            value = f"NULLIF({value}, {self.number(code)})"
        return value

    def is_missing(self, feature: Feature) -> str:
        if feature.levels:
            return _one_of(self._key(feature), [*BLANKS, *self.model.preparation.markers])
        return f"{self.value(feature)} IS NULL"

    def encoded(self) -> Iterator[str]:
        for feature in self.model.preparation.features:
            if not feature.levels:
                yield f"COALESCE({self.value(feature)}, {self.number(feature.fill)})"
            for level in (levels := feature.levels or []):
                blanks = [*BLANKS, *self.model.preparation.markers] if name_key(level) == MISSING_LEVEL else []
                is_level = _one_of(self._key(feature), [*self._spellings(level, levels), *blanks])
                yield f"CASE WHEN {is_level} THEN 1 ELSE 0 END"

    def prepared(self) -> list[str]:
        """From the encoded columns, which are named e0, e1 and so on."""
        if self.model.rule.metric == "haversine":
            return ["cos(radians(e0)) * cos(radians(e1))", "cos(radians(e0)) * sin(radians(e1))", "sin(radians(e0))"]
        columns = []
        for j, (logged, offset, factor) in enumerate(zip(*self.model.preparation.scaling, strict=True)):
            value = f"sign(e{j}) * ln(1 + abs(e{j}))" if logged else f"e{j}"
            columns.append(f"({value} - {self.number(offset)}) * {self.number(factor / self.model.rule.unit)}")
        return columns


def to_sql(model: Model, dialect: Dialect, table: str) -> str:
    """`table` may be schema.table."""
    rule, writer = model.rule, _Writer(model, dialect)
    if rule.prototypes is not None:
        raise not_applicable(
            "SQL form",
            f"{model.algorithm} labels a row by its nearest stored rows, not by a formula. "
            "Use /predict, or export JSON",
        )
    if rule.centres.shape[1] > MOST_COLUMNS:
        raise not_applicable(
            "SQL form", f"it has {rule.centres.shape[1]} columns, and databases take about {MOST_COLUMNS}"
        )
    term = _TERMS.get(rule.metric, "(0 - p{0} * c{0})")  # on the sphere, the nearest centre has the largest product
    columns = range(rule.centres.shape[1])
    values = ",\n      ".join(
        f"({at}, {cluster}, {', '.join(map(writer.number, centre))})"
        for at, (cluster, centre) in enumerate(zip(rule.ids, rule.centres, strict=True))
    )
    encoded = ",\n      ".join(f"{column} AS e{j}" for j, column in enumerate(writer.encoded()))
    prepared = ",\n      ".join(f"{column} AS p{j}" for j, column in enumerate(writer.prepared()))
    nearest = f"""(
  WITH centres (place, id, {", ".join(f"c{j}" for j in columns)}) AS (VALUES
      {values})
  SELECT id FROM centres, (SELECT
      {prepared}
    FROM (SELECT
      {encoded}) AS encoded) AS prepared
  ORDER BY {_sum([term.format(j) for j in columns])}, place
  LIMIT 1)"""
    if model.preparation.missing != "impute":
        gaps = _sum(
            [f"CASE WHEN {writer.is_missing(feature)} THEN 1 ELSE 0 END" for feature in model.preparation.features]
        )
        nearest = f"CASE WHEN {gaps} > 0 THEN NULL ELSE {nearest} END"
    source = ".".join(_quoted(part, '"') for part in table.split("."))
    return f'SELECT t.*, {nearest} AS "cluster"\nFROM {source} AS t\n'

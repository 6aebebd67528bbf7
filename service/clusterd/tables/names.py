"""What a column's name hints at, in the languages that most spreadsheets come in."""

import re
import unicodedata
from collections.abc import Sequence
from difflib import get_close_matches
from typing import NamedTuple

from clusterd.errors import InvalidInputError, listed, quoted
from clusterd.tables.rows import name_key


def _any_of(words: str) -> str:
    return f"(?:{'|'.join(words.split())})"


# Each pattern is searched in a name's lower-case words, without accents and with single spaces between them.
_ID = re.compile(r"^id\b|\b(?:id|uuid|guid)$")
_NUMBERED = "(?: ?(?:code|no|number))?$"
_LONG_CODES = _any_of("phone telephone telefon tel mobile fax ssn cpf cnpj isbn ean gtin upc iban siret")
# By the fewest digits that such a code has.
_CODES = {
    1: re.compile(rf"{_ID.pattern}|\b(?:sku|fips|cluster)$|(?:编号|序号|代码|编码|学号|工号|账号|卡号|单号)$"),
    3: re.compile(rf"\b(?:zip|post(?:al)? ?code|plz|cep){_NUMBERED}|邮编$"),
    4: re.compile(rf"\b{_LONG_CODES}{_NUMBERED}|(?:电话|手机号)$"),
}
_KEYS = _any_of("no num idx key code codigo row unnamed serial case ref account invoice record matricule")
_KEY = re.compile(rf"\b{_KEYS}$|#$|^(?:row )?index$|^(?:n°|nr|codigo|code) |(?:number|nummer|nr|id)$")
_ENDS_IN_ID = re.compile(r"(?:acid|bid|covid|fluid|grid|lipid|liquid|paid|solid)$")
_MEASURES = _any_of("""
    of age amount balance cap cost count days hours income length minutes price profit revenue sales size total value
    volume weight x y z alter betrag umsatz montant revenu edad ingresos idade valor
""")
_MEASURE = re.compile(rf"\b{_MEASURES}\b|年龄|收入|金额|数量|{_ENDS_IN_ID.pattern}")
# In "revenue per sku", "hours on phone" and "paid to date", the last word is not what the column holds.
_RATE = re.compile(r"\w (?:per\b|(?:by|on) (?!.*\b(?:id|date|time)$))|(?<!valid) to date$")
_DATES = _any_of("date datum fecha dt datetime timestamp ts")
_DATE = re.compile(rf"^{_DATES}\b|\b{_DATES}$|日期$")
_EVENTS = _any_of("at time joined created updated registered signup opened closed born dob")
_EVENT = re.compile(rf"^{_EVENTS}\b|\b{_EVENTS}$")


class NameHints(NamedTuple):
    """What a name suggests. That counts only where the column's values allow it."""

    is_measure: bool = False
    is_id: bool = False
    code_digits: int = 0  # for an id, a postcode or the like, the fewest digits that it has
    is_key: bool = False  # such as "Account no."
    is_date: bool = False
    is_event: bool = False  # such as "created"
    is_year: bool = False


def words_of(name: str) -> list[str]:
    """Splits a name into lower-case words without accents."""
    plain = re.sub(r"[\u0300-\u036f]", "", unicodedata.normalize("NFKD", name.replace("º", "°")))
    return [word.lower() for word in re.findall(r"[Nn]°|[A-Z]+(?![a-z])|[A-Z]?[a-z]+|#|[^\x00-\x7f]+", plain)]


def hints_of(name: str) -> NameHints:
    """Returns what a column's name suggests. One that was made up, as x0 is, suggests nothing."""
    words = "" if re.fullmatch(r"x\d+", name) else " ".join(words_of(name))
    if _RATE.search(words):
        return NameHints(is_measure=True)
    return NameHints(
        is_measure=bool(_MEASURE.search(words)),
        is_id=bool(_ID.search(words)),
        code_digits=next((digits for digits, pattern in _CODES.items() if pattern.search(words)), 0),
        is_key=bool(_KEY.search(words)),
        is_date=bool(_DATE.search(words)),
        is_event=bool(_EVENT.search(words)),
        is_year=words in ("year", "年份"),
    )


def names_a_code(name: str) -> bool:
    """Whether readers should keep the column's spelling, in case it turns out to hold ids."""
    return hints_of(name).code_digits > 0


def find_column(name: str, columns: Sequence[str], option: str) -> str:
    """Finds the column that an option names, whatever its case and spacing. `option` may be a phrase for it."""
    by_key = {name_key(column): column for column in columns}
    if name_key(name) in by_key:
        return by_key[name_key(name)]
    close = get_close_matches(name_key(name)[:100], list(by_key)[:2000], 1)
    hint = f"Did you mean {quoted(by_key[close[0]])}?" if close else f"The columns are {listed(columns)}."
    detail = f"{option} names {quoted(name)}, which is not a column. {hint}"
    raise InvalidInputError("unknown_column", detail, option if option.isidentifier() else None)

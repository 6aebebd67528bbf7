"""What a column's name says about it, in the languages that most spreadsheets come in."""

import re
import unicodedata
from collections.abc import Sequence
from difflib import get_close_matches

from service.errors import InvalidInputError, listed, quoted
from service.tables.rows import name_key


def _any_of(words: str) -> str:
    return f"(?:{'|'.join(words.split())})"


# Each pattern is searched in a name's lower-case words, without accents and with single spaces between them.
_CODES = _any_of("""
    id uuid guid zip zipcode postcode plz cep phone telephone tel ssn cpf cnpj isbn ean gtin upc iban siret sku fips
    cluster
""")
_CHINESE_CODES = _any_of("编号 序号 代码 编码 学号 工号 账号 卡号 单号 邮编 电话 手机号")
_CODE = re.compile(rf"^id\b|\b{_CODES}$|\b(?:zip|post|postal|phone) (?:code|no|number)$|{_CHINESE_CODES}$")
_KEYS = _any_of("no nr num number # idx key code codigo row unnamed serial case ref account invoice record matricule")
_KEY = re.compile(rf"\b{_KEYS}$|^(?:row )?index$|^(?:n°|nr|codigo|code) |(?:nummer|nr|id)$")
_MEASURES = _any_of("""
    of per age amount balance cost count days distance duration income length paid population price profit quantity
    revenue salary sales score size spend total value volume weight x y z acid bid covid fluid grid lipid liquid solid
    alter betrag einkommen gehalt preis umsatz montant prix revenu edad ingresos precio idade renda valor
""")
_MEASURE = re.compile(rf"\b{_MEASURES}\b|年龄|收入|金额|价格|数量")
_DATES = _any_of("date datum fecha dt datetime timestamp ts")
_DATE = re.compile(rf"^{_DATES}\b|\b{_DATES}$|日期$")
_EVENTS = _any_of("at time joined created updated registered signup opened closed born dob")
_EVENT = re.compile(rf"^{_EVENTS}\b|\b{_EVENTS}$")


def words_of(name: str) -> list[str]:
    plain = re.sub(r"[\u0300-\u036f]", "", unicodedata.normalize("NFKD", name.replace("º", "°")))
    return [word.lower() for word in re.findall(r"[Nn]°|[A-Z]+(?![a-z])|[A-Z]?[a-z]+|#|[^\x00-\x7f]+", plain)]


def _says(pattern: re.Pattern[str], name: str) -> bool:
    return pattern.search(" ".join(words_of(name))) is not None


def names_a_code(name: str) -> bool:
    """Such as a store's id or a postcode, which is no quantity even where it repeats."""
    return _says(_CODE, name)


def names_a_key(name: str) -> bool:
    """Such as "Account no.", which is an identifier if no value repeats."""
    return _says(_KEY, name)


def names_a_measure(name: str) -> bool:
    return _says(_MEASURE, name)


def names_a_date(name: str) -> bool:
    return _says(_DATE, name)


def names_an_event(name: str) -> bool:
    """Such as "created", which is a date if its values could be one."""
    return _says(_EVENT, name)


def find_column(name: str, columns: Sequence[str], option: str) -> str:
    """The column that an option names, whatever its case and spacing."""
    by_key = {name_key(column): column for column in columns}
    if name_key(name) in by_key:
        return by_key[name_key(name)]
    close = get_close_matches(name_key(name)[:100], list(by_key)[:2000], 1)
    hint = f"Did you mean {quoted(by_key[close[0]])}?" if close else f"The columns are {listed(columns)}."
    raise InvalidInputError("unknown_column", f"{option} names {quoted(name)}, which is not a column. {hint}", option)

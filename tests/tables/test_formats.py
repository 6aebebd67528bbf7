"""One table, sent in every format and saved in every way, is one model."""

import gzip
import json

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from clusterd.errors import ClusterdError
from clusterd.tables.readers.formats import read
from clusterd.tables.readers.options import Hints
from tests.harness import ok, problem
from tests.samples import csv, customers, same_partition, workbook, written

FRAME, SEGMENTS = customers()
TEXT = FRAME.write_csv()
HEADER, BODY = TEXT.split("\n", 1)
EUROPEAN = FRAME.write_csv(separator=";", decimal_comma=True)


def with_income(spell, **options):
    return csv(FRAME.with_columns(income=pl.Series([spell(value) for value in FRAME["income"]])), **options)


GRID = [FRAME.columns, *FRAME.rows()]
FILES = {
    "tabs": csv(FRAME, separator="\t"),
    "pipes": csv(FRAME, separator="|"),
    "spaces": TEXT.replace(",", "  ").encode(),
    "semicolons and decimal commas": EUROPEAN.encode(),
    "quoted decimal commas": csv(FRAME, decimal_comma=True),
    "all quoted": csv(FRAME, quote_style="always"),
    "excel's separator line": f"sep=;\r\n{EUROPEAN}".encode(),
    "thousands and dollars": with_income(lambda value: f"${value:,.2f}"),
    "thousands and euros": with_income(
        lambda value: f"{value:_.2f} €".replace(".", ",").replace("_", "."), separator=";", decimal_comma=True
    ),
    "thin spaces": with_income(lambda value: f"{value:_.2f}".replace("_", "\u202f")),
    "percent signs": csv(FRAME.with_columns(pl.format("{}%", "age"))),
    "a byte-order mark": TEXT.encode("utf-8-sig"),
    "utf-16": TEXT.encode("utf-16"),
    "windows-1252": TEXT.encode("cp1252"),
    "crlf": TEXT.replace("\n", "\r\n").encode(),
    "cr": TEXT.replace("\n", "\r").encode(),
    "a title": f"Customers, by plan\nExported 2025-01-02\n\n{TEXT}".encode(),
    "a padded title": f"Customers,,,,,\n,,,,,\n{TEXT}".encode(),
    "a total and a note": f"{TEXT}Total,,1,2,3,\n\nSource: the shop\n".encode(),
    "a title with numbers": f"Report,2025\nRows,300\n\n{TEXT}".encode(),
    "groups above the header": f"Who,,Measures,,,\n{TEXT}".encode(),
    "a survey's questions": f"{HEADER}\nYour number?,Since when?,How old?,You earn?,How happy?,Which?\n{BODY}".encode(),
    "subtotals": TEXT.replace("\n00101", "\nSubtotal,,4500,5600000,50,\n00101").encode(),
    "a total without a label": f"{TEXT},,{FRAME['age'].sum()},{FRAME['income'].sum():.2f},,\n".encode(),
    "a row of units": f"{HEADER}\n,,years,$,,\n{BODY}".encode(),
    "a markdown fence": f"```csv\n{TEXT}```\n".encode(),
    "levels typed three ways": TEXT.replace("Basic", "Ｂasic", 1)
    .replace("Premium", "premium.", 1)
    .replace("Café", "Cafe\u0301", 1)
    .encode(),
    "blank rows": f"\n{HEADER}\n\n{BODY}".replace("\n00007", "\n,,,,,\n\n00007").encode() + b"\n\n",
    "trailing empty columns": TEXT.replace("\n", ",,\n").encode(),
    "trailing commas below the header": (HEADER + "\n" + BODY.replace("\n", ",\n")).encode(),
    "padded cells": TEXT.replace(",", " , ").encode(),
    "padded quotes": csv(FRAME, quote_style="always").replace(b",", b", "),
    "r's short header": "\n".join(
        [HEADER, *(f'"{at + 1}",{line}' for at, line in enumerate(BODY.splitlines()))]
    ).encode(),
    "gzip": gzip.compress(TEXT.encode()),
    "parquet": written(
        FRAME.with_columns(pl.col("joined").str.to_date(), pl.col("plan").cast(pl.Categorical)).write_parquet
    ),
    "arrow": written(FRAME.write_ipc),
    "arrow stream": written(FRAME.write_ipc_stream),
    "json lines": FRAME.write_ndjson().encode(),
    "json records": FRAME.write_json().encode(),
    "json with a byte-order mark": FRAME.write_json().encode("utf-8-sig"),
    "json columns": json.dumps({"data": FRAME.to_dict(as_series=False)}).encode(),
    "json rows": json.dumps({"columns": FRAME.columns, "data": FRAME.rows()}).encode(),
    "xlsx": workbook(GRID),
    "xlsx with a title and margins": workbook([["Customers"], [], *GRID, [], ["Total", None, 1, 2, 3]], top=2, left=1),
}


@pytest.fixture(scope="module")
def reference(server):
    return server.fit(TEXT.encode(), k=3)


def test_a_spreadsheet_with_no_option_gives_its_segments(server):
    model = server.fit(FILES["xlsx"])
    assert model["features"] == ["age", "income", "score", "plan"]
    assert model["ignored"] == [{"name": "customer_id", "reason": "identifier"}, {"name": "joined", "reason": "date"}]
    assert same_partition(model["labels"], SEGMENTS)
    assert {cluster["center"][3] for cluster in model["clusters"]} == {"Basic", "Premium", "Café"}
    assert server.get(f"/models/{model['id']}/labels?format=csv").text.startswith("id,cluster,name,distance\n00001,")


@pytest.mark.parametrize("name", FILES)
def test_same_model(server, reference, name):
    for model in (server.fit(FILES[name], k=3), ok(server.post("/models?k=3", content=FILES[name]), 201)):
        assert (model["features"], model["clusters"], model["labels"]) == (
            reference["features"],
            reference["clusters"],
            reference["labels"],
        )
    assert server.predict(reference, FILES[name])["labels"] == reference["labels"]


def test_content_encoding_applies_to_any_body(server, reference):
    body = gzip.compress(json.dumps({"data": FRAME.to_dicts(), "k": 3}).encode())
    assert (
        ok(server.post("/models", content=body, headers={"Content-Encoding": "gzip"}))["labels"] == reference["labels"]
    )


@pytest.mark.parametrize("encoding", ["gb18030", "utf-8", "utf-16"])
def test_chinese(server, encoding):
    frame = FRAME.rename({"customer_id": "客户编号", "age": "年龄", "income": "收入"}).with_columns(
        plan=np.array(["基础", "高级", "试用"])[SEGMENTS]
    )
    model = server.fit(frame.write_csv().encode(encoding), k=3)
    assert model["features"] == ["年龄", "收入", "score", "plan"]
    assert {cluster["center"][3] for cluster in model["clusters"]} == {"基础", "高级", "试用"}


def test_a_stray_byte_does_not_garble_a_file_marked_as_utf8(server):
    content = "town,size\nKöln,1\nBonn,2\n".encode("utf-8-sig") + "Düren,3\n".encode("cp1252")
    problem(server.send("/models", content, k=2), 400, "unreadable_text")


def parsed(text, **hints):
    rows = read(text.encode(), "text/csv", Hints(max_bytes=10**6, **hints)).rows
    return rows.tolist() if isinstance(rows, np.ndarray) else rows.frame.to_dict(as_series=False)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1,2\n3,4\n", [[1, 2], [3, 4]]),
        ('1,2\n3,4\n"', [[1, 2], [3, 4]]),
        ("0,1\n1,1\n0,0\n", [[0, 1], [1, 1], [0, 0]]),
        ("1,5;2,5\n3,5;4\n", [[1.5, 2.5], [3.5, 4]]),
        ("1.5e+00 2\n3 4\n", [[1.5, 2], [3, 4]]),
        ("x\n1,5\n2\n3,25\n", {"x": [1.5, 2, 3.25]}),
        ("0,1\n0.5,1.5\n2.5,3\n", {"0": [0.5, 2.5], "1": [1.5, 3]}),
        ("land,2019,2020\nA,5,3\nB,7,1\n", {"land": ["A", "B"], "2019": [5, 7], "2020": [3, 1]}),
        ("a,b\n1,N/A\n-,2\n3,4\n", {"a": [1, None, 3], "b": [None, 2, 4]}),
        ("a,b\n(5),−2\n-$3,1e2\n", {"a": [-5, -3], "b": [-2, 100]}),
        ('a,b\n$-,12 kr\n"$(1,529.63)",7.5 zł\n', {"a": [0, -1529.63], "b": [12, 7.5]}),
        ('v,b\n"[0.5, 1e-2]",1\n"[2, -3]",2\n', {"v_0": [0.5, 2], "v_1": [0.01, -3], "b": [1, 2]}),
        ("a;b\n1.234;2,5\n987;3\n", {"a": [1234, 987], "b": [2.5, 3]}),
        ('a,b\n"1,234",2.5\n987,3\n', {"a": [1234, 987], "b": [2.5, 3]}),
        ('a,b\n"12,34,567",1\n2,3\n', {"a": [1234567, 2], "b": [1, 3]}),
        ("a,A,\n1,2,3\n4,5,6\n", {"a": [1, 4], "A (2)": [2, 5], "column 3": [3, 6]}),
        ('a,b\n1,"two\nlines, here"\n2,x\n', {"a": [1, 2], "b": ["two\nlines, here", "x"]}),
        ('a,b\n1,15" screen\n2,x\n3,y\n', {"a": [1, 2, 3], "b": ['15" screen', "x", "y"]}),
        ("a,b\n" + "1,2\n10,2\n" * 300 + "1.5,x\n", {"a": [1, 10] * 300 + [1.5], "b": ["2"] * 600 + ["x"]}),
    ],
    ids=lambda value: str(value)[:24],
)
def test_cells(text, expected):
    assert parsed(text) == expected


@pytest.mark.parametrize("content", [b'a,b\n"1,234",1\n"2,500",2\n"9,100",3\n', b"a;b\n1,234;1\n2,500;2\n9,100;3\n"])
def test_a_number_that_reads_both_ways_names_the_option_that_settles_it(server, content):
    assert "decimal" in problem(server.send("/models", content, k=3), 422, "ambiguous_number")
    for mark, lowest in [(",", 1.234), (".", 1234)]:
        assert server.fit(content, k=3, decimal=mark)["clusters"][0]["center"][0] == pytest.approx(lowest)


@pytest.mark.parametrize("row", [0, 5, 280])
@pytest.mark.parametrize("form", ["csv", "xlsx", "records"])
def test_a_stray_word_among_numbers_is_named(server, row, form):
    grid = [list(cells) for cells in GRID]
    grid[row + 1][3] = "twelve"
    rows = {
        "csv": "\n".join(",".join(map(str, cells)) for cells in grid).encode(),
        "xlsx": workbook(grid),
        "records": [dict(zip(grid[0], cells, strict=True)) for cells in grid[1:]],
    }[form]
    where = {"csv": f"line {row + 2}", "xlsx": f"row {row + 2} of the sheet", "records": f"row {row}"}[form]
    assert f"{where}, column 'income'" in problem(server.send("/models", rows, k=3), 422, "non_numeric_value")
    assert server.fit(rows, k=3, missing_values=["twelve"])["warnings"][-1]["code"] == "imputed"
    assert server.fit(rows, k=3, features=["age", "score"])["features"] == ["age", "score"]


@pytest.mark.parametrize(
    ("content", "code", "words"),
    [
        (b"a,b\n1,2\n3,4,5\n6,7\n", "ragged_rows", "line 3"),
        (b"1,2\n3,x\n5,6\n", "non_numeric_value", "line 2"),
        (b'1,2\n3,x\n5,6\n"', "non_numeric_value", "line 2"),
        (b"1,2\n3,\n5,6\n", "missing_value", "line 2, column 'x1'"),
        (b"a,b\n1,inf\n3,4\n", "non_finite_value", "line 2, column 'b'"),
        (b'a,b\n1,"x\n2,y\n3,z\n', "invalid_csv", "quote"),
    ],
)
def test_a_broken_file_says_where(server, content, code, words):
    response = server.send("/models", content, k=2)
    assert words in problem(response, 400 if code == "invalid_csv" else 422, code)


def test_whatever_is_skipped_is_reported(server):
    for name in ("a title", "a total and a note", "blank rows", "subtotals", "a total without a label"):
        assert [warning["code"] for warning in server.fit(FILES[name], k=3)["warnings"]] == ["rows_skipped"]


def test_rows_that_stray_quotes_join_are_reported(server):
    model = server.fit(b'a,b,c\n1,2,"x\n3,4,y\n5,6,z"\n7,8,x\n9,1,y\n', k=2)
    assert "2 line(s)" in next(warning["message"] for warning in model["warnings"] if warning["code"] == "rows_joined")


def test_a_large_form_leaves_no_file_whether_whole_or_broken(server):
    content, before = csv(customers(30_000)[0]), server.blobs()
    start = b'--x\r\nContent-Disposition: form-data; name="file"; filename="a.csv"\r\n\r\n' + content
    headers = {"Content-Type": "multipart/form-data; boundary=x"}
    problem(server.post("/models", content=start, headers=headers), 400, "invalid_form")
    problem(server.post("/models", files=[("file", content), ("file", content)]), 422, "invalid_data")
    model = ok(server.post("/models?k=3", content=start + b"\r\n--x--\r\n", headers=headers), 201)
    assert model["n_rows"] == 30_000
    server.delete(f"/models/{model['id']}")
    assert server.blobs() == before


def test_a_form_takes_long_options_up_to_a_limit(server):
    rows = b"x\n" + b"1\n9\n" * 150_000
    assert server.fit(rows, k=1, weights=json.dumps([3.0, 1.0] * 150_000))["clusters"][0]["center"] == [
        pytest.approx(3)
    ]
    problem(server.send("/models", rows, name="x" * (2**26 + 1)), 413, "body_too_large")


def test_a_sheet_can_be_named(server):
    assert server.fit(FILES["xlsx"], sheet="about", k=2)["n_rows"] == 2
    assert "'Data'" in problem(server.send("/models", FILES["xlsx"], sheet="Other"), 422, "unknown_sheet")


@given(st.lists(st.sampled_from([*'0123,,;\t"\n\n\r .-aé$%', "N/A", "Total", "1.5"]), max_size=40))
def test_any_text_is_rows_or_a_named_error(pieces):
    try:
        rows = read("".join(pieces).encode(), "text/csv", Hints(max_bytes=10**6)).rows
    except ClusterdError:
        return
    assert rows is None or len(rows) > 0

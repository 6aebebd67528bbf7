"""Callers get their own rows back, each in its place and as it came, beside its cluster."""

import csv
import datetime
import decimal
import gzip
import io
import subprocess
import zipfile

import fastexcel
import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from clusterd import Client
from clusterd.errors import InvalidInputError
from clusterd.tables.writers import as_file
from tests.harness import Process, Server, ok, problem
from tests.processes.test_access import run
from tests.samples import workbook, written

GRID = [
    ["", " Zip  code", "spend", "visits", "joined", "note", "note", "cluster", "v"],
    ["a", "00123", "$1,200", "1.50", "03/04/2024", " padded ", "x", "old", "[1, 2]"],
    ["b", "04567", "$1,300", "-2", "04/04/2024", "two\nlines, here", "", "old", "[1, 3]"],
    ["c", "00008", "N/A", "N/A", "05/04/2024", "N/A", "y", "new", "[2, 2]"],
    ["d", "90210", "$9,100", "8", "", "Köln", "-", "new", "[8, 9]"],
    ["e", "10001", "-$9.50", "9e0", "07/04/2024", '15" screen', "z", "old", "[9, 9]"],
]
FEATURES = ["spend", "visits"]


def as_csv(grid):
    text = io.StringIO()
    csv.writer(text).writerows(grid)
    return text.getvalue().encode()


def cells(response):
    assert response.status_code == 200, response.text
    return list(csv.reader(io.StringIO(response.content.decode("utf-8-sig"), newline="")))


def sheet(content, **options):
    return pl.DataFrame(fastexcel.read_excel(content).load_sheet(0, **options))


def training_rows(server, model, file_format="csv"):
    return server.get(f"/models/{model['id']}/labels", params={"include": "rows", "format": file_format})


def predicted_rows(server, model, data=None, file_format="csv", **options):
    return server.send("/predict", data, model_id=model["id"], format=file_format, **{"include": ["rows"]} | options)


@pytest.fixture(scope="module")
def model(server):
    fitted = server.fit(dataset_id=server.upload(as_csv(GRID)), k=2, features=FEATURES)
    ok(server.patch(f"/models/{fitted['id']}", json={"clusters": {"0": "zero", "1": "one"}}))
    return fitted


def test_every_cell_comes_back_as_it_came(server, model):
    added = [{0: ["0", "zero"], 1: ["1", "one"], -2: ["", ""]}[label] for label in server.labels(model)]
    expected = [row + more for row, more in zip(GRID, [["cluster (2)", "name"], *added], strict=True)]
    assert added[2] == ["", ""]
    assert cells(training_rows(server, model)) == expected
    assert cells(predicted_rows(server, model, dataset_id=model["options"]["dataset_id"])) == expected
    for content in (as_csv(GRID), gzip.compress(as_csv(GRID)), as_csv([["Our shops"], [], *GRID[:3], [], *GRID[3:]])):
        assert cells(predicted_rows(server, model, content)) == expected


def test_typed_files_hold_plain_numbers_as_numbers_and_the_rest_as_text(server, model):
    content = b"zip,spend,visits,n\n00123,$5,1.5,3\n04567,$9,N/A,4\n"
    frame = pl.read_parquet(predicted_rows(server, model, content, "parquet").content)
    assert frame[:, :4].rows() == [("00123", "$5", "1.5", 3), ("04567", "$9", "N/A", 4)]
    book = predicted_rows(server, model, content, "xlsx").content
    assert sheet(book)[:, :4].rows() == [("00123", "$5", 1.5, 3), ("04567", "$9", None, 4)]
    assert sheet(book, dtypes="string")["visits"][1] == "N/A"


def test_typed_columns_keep_their_types(server, model):
    frame = pl.DataFrame(
        {
            "spend": pl.Series([0.1, 9000], dtype=pl.Float32),
            "visits": pl.Series([1, 9], dtype=pl.UInt8),
            "day": [datetime.date(2024, 3, 1), None],
            "at": [datetime.datetime(2024, 3, 1, 8, tzinfo=datetime.UTC)] * 2,
            "wait": [datetime.timedelta(minutes=5)] * 2,
            "price": [decimal.Decimal("1.10"), decimal.Decimal("2.50")],
            "plan": pl.Series(["=a", "b"], dtype=pl.Categorical),
            "member": [True, False],
            "card": [4111111111111111111, 2],
            "raw": [b"\xff", b"\x00"],
            "v": [[1.0, 2.0], [3.0, 4.0]],
        }
    )
    content = written(frame.write_parquet)
    back = pl.read_parquet(predicted_rows(server, model, content, "parquet").content).drop("cluster", "name")
    assert (back.schema, back.rows()) == (frame.schema, frame.rows())

    spelled = ["2024-03-01 08:00:00+00:00", "PT5M", "1.10", "'=a", "true", "4111111111111111111", "ff", "[1.0, 2.0]"]
    assert cells(predicted_rows(server, model, content))[1][:-2] == ["0.1", "1", "2024-03-01", *spelled]
    first = sheet(predicted_rows(server, model, content, "xlsx").content, dtypes={"card": "string"}).row(0, named=True)
    assert [first[name] for name in ("spend", "plan", "member", "card")] == [0.1, "=a", True, "4111111111111111111"]


def test_a_workbook_and_records_come_back(server, model):
    grid = [["code", "spend", "visits", "member"], ["12", 1200, "N/A", True], ["7", 1.5, 3, False]]
    expected = [grid[0], ["12", "1200.0", "N/A", "true"], ["7", "1.5", "3", "false"]]
    assert [row[:4] for row in cells(predicted_rows(server, model, workbook(grid)))] == expected
    records = [dict(zip(grid[0], row, strict=True)) for row in grid[1:]]
    for rows in (workbook(grid), records):
        back = sheet(predicted_rows(server, model, rows, "xlsx").content)
        assert back[:, :4].rows() == [("12", 1200, None, True), ("7", 1.5, 3, False)]


def test_a_matrix_comes_back_with_any_extras(server):
    model = server.fit([[1, 2], [2, 1], [8, 9], [9, 8]], k=2)
    header, row = cells(predicted_rows(server, model, [1.5, 2], include=["rows", "all_distances"]))
    assert (header, row[:2]) == (["x0", "x1", "cluster", "name", "distance_0", "distance_1"], ["1.5", "2.0"])
    assert cells(predicted_rows(server, model, b"1.50 2\n8 9\n"))[1][:2] == ["1.50", "2"]


@given(st.lists(st.lists(st.sampled_from([*"=+-@'1a <&\n\x01é", "<r>", "</r>", "_x0041_"]), min_size=1), min_size=1))
def test_a_workbook_holds_any_text_unchanged_and_no_formula(pieces):
    texts = ["".join(some) for some in pieces]
    content = b"".join(as_file([pl.DataFrame({"=text": texts})], len(texts), "xlsx"))
    assert sheet(content, dtypes="string").to_dict(as_series=False) == {"=text": texts}
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        assert b"<f>" not in archive.read("xl/worksheets/sheet1.xml")


def test_csv_disarms_formulas_and_leaves_amounts_alone():
    amounts, formulas = ["-5", "-1,200.50", "-$3", "+4%", "-"], ["=1+1", "-2+3", "@a", "+cmd|x", "+4915112345678"]
    content = b"".join(as_file([pl.DataFrame({"=a": amounts + formulas})], 10, "csv")).decode()
    assert [cell for (cell,) in csv.reader(io.StringIO(content))] == ["'=a", *amounts, *(f"'{f}" for f in formulas)]


def test_what_a_sheet_cannot_hold_is_refused(server):
    model = server.fit([1, 2, 9], k=2)
    response = predicted_rows(server, model, np.zeros((2**20, 1), np.float32), "xlsx")
    assert "1,048,575 rows" in problem(response, 422, "too_large_for_xlsx")
    with pytest.raises(InvalidInputError, match="32,767 characters"):
        b"".join(as_file([pl.DataFrame({"text": ["a" * 40_000]})], 1, "xlsx"))


def test_parts_come_back_in_order_without_those_appended_after_the_fit(server):
    dataset = server.upload(b"id,X\n007,1.0\n008,2.0\n")
    ok(server.send(f"/datasets/{dataset}/parts", written(pl.DataFrame({"x": [9], "ID": [9]}).write_parquet)), 201)
    model = server.fit(dataset_id=dataset, k=2)
    ok(server.send(f"/datasets/{dataset}/parts", b"id,x\n010,5\n"), 201)
    labels = server.labels(model).tolist()
    assert [row[:2] for row in cells(training_rows(server, model))] == [
        ["id", "X"],
        ["007", "1.0"],
        ["008", "2.0"],
        ["9", "9"],
    ]
    frame = pl.read_parquet(training_rows(server, model, "parquet").content)
    assert frame[:, :3].rows() == list(zip(["007", "008", "9"], [1, 2, 9], labels, strict=True))
    assert sheet(training_rows(server, model, "xlsx").content)["cluster"].to_list() == labels


def test_parts_that_spell_a_list_differently_give_their_typed_columns(server):
    dataset = server.upload(b'v\n"[1, 2]"\n"[2, 2]"\n')
    ok(server.send(f"/datasets/{dataset}/parts", b"v_0,v_1\n8,9\n"), 201)
    rows = cells(training_rows(server, server.fit(dataset_id=dataset, k=2)))
    assert [row[:2] for row in rows] == [["v_0", "v_1"], ["1.0", "2.0"], ["2.0", "2.0"], ["8", "9"]]


def test_without_a_dataset_or_a_file_format_the_reply_says_what_to_do(server, model):
    assert "/predict" in problem(training_rows(server, server.fit([1, 2, 9], k=2)), 409, "no_dataset")
    dataset = server.upload([1, 2, 9])
    orphan = server.fit(dataset_id=dataset, k=2)
    server.delete(f"/datasets/{dataset}")
    assert "deleted" in problem(training_rows(server, orphan), 409, "no_dataset")
    for file_format in ("json", "npy"):
        assert "xlsx" in problem(training_rows(server, model, file_format), 422)
        assert "xlsx" in problem(predicted_rows(server, model, as_csv(GRID), file_format), 422)


def test_the_files_that_were_sent_are_backed_up_and_deleted_with_their_dataset(server, tmp_path):
    large = b"id,x\n" + b"".join(b"%07d,%d.50\n" % (row, row % 2) for row in range(50_000))
    before, dataset = server.blobs(), server.upload(large)
    model = server.fit(dataset_id=dataset, k=2)
    rows = cells(training_rows(server, model))
    assert (len(rows), rows[-1][:2]) == (50_001, ["0049999", "1.50"])
    assert cells(predicted_rows(server, model, large)) == rows
    problem(predicted_rows(server, {"id": "absent"}, large), 404)
    problem(server.send(f"/datasets/{dataset}/parts", large.replace(b"id,x", b"id,y")), 422, "columns_differ")

    assert run("backup", tmp_path / "copy", "--data-dir", server.data_dir).returncode == 0
    with Server(tmp_path / "copy") as restored:
        assert cells(training_rows(restored, model)) == rows
    server.delete(f"/models/{model['id']}")
    server.delete(f"/datasets/{dataset}")
    assert server.blobs() == before


def test_the_client_gives_both(server, model):
    with Client(server.url) as client:
        expected = training_rows(server, model).content
        assert client.labelled_rows(model["id"]) == client.predict_rows(model["id"], as_csv(GRID)) == expected


def test_the_terminal_reads_standard_input_and_writes_each_format(server, model, tmp_path):
    def piped(*arguments, content=None):
        command = Process(*arguments, url=server.url)
        return subprocess.check_output(command.command, input=content or as_csv(GRID), env=command.environment)

    datasets = ok(server.get("/datasets"))
    piped("fit", "-", "-k", 2, "--features", "spend,visits", "-o", tmp_path / "fit.xlsx")
    assert sheet(tmp_path / "fit.xlsx")[:, 1].to_list() == [row[1] for row in GRID[1:]]
    piped("fit", "-", "-k", 2, "--set", "missing=drop", "-o", tmp_path / "gaps.csv", content=b"1,2\n3,\n8,9\n")
    assert (tmp_path / "gaps.csv").read_text().splitlines()[2] == "3,,,"
    assert ok(server.get("/datasets")) == datasets

    piped("predict", model["id"], "-", "-o", tmp_path / "new.parquet")
    assert pl.read_parquet(tmp_path / "new.parquet")["spend"].to_list() == [row[2] for row in GRID[1:]]
    assert b"recommended" in piped("select-k", "-", content=b"1\n2\n3\n21\n22\n23\n")

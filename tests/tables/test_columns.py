"""What a column is taken for, and that its cells keep their meaning."""

import datetime
import decimal

import numpy as np
import polars as pl
import pytest

from tests.harness import ok, problem
from tests.samples import csv, workbook, written

N = 120
RNG = np.random.default_rng(0)
DISTINCT = 1000 + RNG.permutation(9000)[:N]
X = RNG.normal(size=N).round(3)


def type_of(server, name, cells):
    dataset = ok(server.send("/datasets", csv(pl.DataFrame({"x": X, name: cells}))), 201)
    return dataset["columns"][1]["type"]


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("Account Balance", DISTINCT),
        ("Amount Paid", DISTINCT),
        ("Number of orders", DISTINCT),
        ("Invoice total", DISTINCT),
        ("uric acid", DISTINCT),
        ("age", np.arange(N) + 1),
        ("days to date", DISTINCT % 90),
        ("created", DISTINCT % 90),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_measure_is_no_identifier_or_date_whatever_its_name_recalls(server, name, cells):
    assert type_of(server, name, cells) == "number"


@pytest.mark.parametrize("name", ["Kundennummer", "N° client", "Código cliente", "Account No.", "PLZ", "CPF", "学号"])
def test_identifiers_are_known_in_other_languages(server, name):
    assert type_of(server, name, DISTINCT) == "identifier"


@pytest.mark.parametrize(
    "spell", ["{}. März 2024".format, "{} de enero de 2024".format, "{} févr. 2024".format, "202403{:02d}".format]
)
def test_dates_are_known_in_other_spellings(server, spell):
    assert type_of(server, "since", [spell(1 + day % 28) for day in range(N)]) == "date"


def test_a_labelled_file_fitted_again_does_not_cluster_its_old_labels(server):
    assert server.fit(csv(pl.DataFrame({"x": X, "cluster": DISTINCT % 3})), k=2)["features"] == ["x"]


@pytest.mark.parametrize(
    ("cells", "reason"),
    [([f"town {i % 60}" for i in range(600)], "over 50 levels"), (["a"] * 599 + ["b"], "nearly constant")],
)
def test_the_reason_for_leaving_text_out_is_the_true_one(server, cells, reason):
    assert server.fit({"x": np.sin(range(600)).tolist(), "kind": cells}, k=2)["ignored"][0]["reason"] == reason


@pytest.mark.parametrize(
    "ids", [["+4915112345678", "+4915112345679", "+4915112345670"], ["1E1", "1E2", "10"], ["1.10", "1.1", "2.50"]]
)
def test_ids_keep_their_spelling(server, ids):
    model = server.fit(csv(pl.DataFrame({"id": ids, "x": [1, 2, 9]})), k=2)
    assert ok(server.get(f"/models/{model['id']}/labels"))["ids"] == ids


@pytest.mark.parametrize(
    ("ids", "expected"),
    [
        ([decimal.Decimal(10**17 + i) for i in range(3)], [10**17 + i for i in range(3)]),
        ([b"\xff\x00", b"\xfe\x01", b"\xab\xcd"], ["ff00", "fe01", "abcd"]),
    ],
)
def test_typed_ids_lose_nothing(server, ids, expected):
    model = server.fit(written(pl.DataFrame({"id": ids, "x": [1, 2, 9]}).write_parquet), k=2)
    assert ok(server.get(f"/models/{model['id']}/labels"))["ids"] == expected


def test_a_workbook_keeps_every_digit_beside_a_missing_marker(server):
    model = server.fit(workbook([["x", "y"], [1.25e-11, 1], [3.75e-11, 2], ["N/A", 3]]), k=1, missing="drop")
    assert model["clusters"][0]["center"][0] == pytest.approx(2.5e-11, abs=0)


def test_durations_are_seconds(server):
    frame = pl.DataFrame({"wait": [datetime.timedelta(minutes=minutes) for minutes in (1, 2, 6)]})
    assert server.fit(written(frame.write_parquet), k=1)["clusters"][0]["center"] == [pytest.approx(180)]


def test_dots_that_may_group_thousands_are_asked_about_or_settled_by_what_came_before(server):
    unclear = b"x,y\n702,1\n1.430,2\n2.100,3\n"
    assert "decimal" in problem(server.send("/models", unclear, k=1), 422, "ambiguous_number")
    german = b"x;y\n700;1,5\n1.400;2,5\n2.100;3,5\n"
    model = server.fit(german, k=3)
    assert server.predict(model, unclear)["labels"] == model["labels"]
    dataset = server.upload(german)
    ok(server.send(f"/datasets/{dataset}/parts", unclear), 201)
    assert server.fit(dataset_id=dataset, k=1)["clusters"][0]["center"][0] == pytest.approx(8432 / 6)


@pytest.mark.parametrize("cells", ["0 702 1.430 2.100", "635 11 426 1.493"])
@pytest.mark.parametrize("delimiter", ",\t")
def test_dots_beside_whole_hundreds_are_not_taken_for_decimals(server, cells, delimiter):
    content = "".join(f"{cell}{delimiter}{other}\n" for cell, other in zip(["x", *cells.split()], "y1234", strict=True))
    problem(server.send("/models", content.encode(), k=1), 422, "ambiguous_number")


def test_percent_signs_are_reported(server):
    assert server.fit(b"a,b\n45%,1\n10%,2\n", k=1)["warnings"][0]["code"] == "percent_signs"


def test_levels_match_where_another_format_holds_them_as_numbers(server):
    model = server.fit(csv(pl.DataFrame({"member": X > 0, "x": X})), k=2)
    reply = server.predict(model, {"member": (X > 0).astype(int).tolist(), "x": X.tolist()})
    assert (reply["labels"], reply["warnings"]) == (model["labels"], [])


def test_a_gap_in_a_long_column_gets_the_exact_median(server):
    values = np.r_[RNG.lognormal(size=60_001), np.nan]
    model = server.fit(csv(pl.DataFrame({"x": values, "y": np.sin(range(len(values)))}).fill_nan(None)), k=1)
    export = ok(server.get(f"/models/{model['id']}/export"))
    assert export["preparation"]["features"]["fills"][0] == np.nanmedian(values)


SPELLINGS = [("Yes", "No"), ("true", "false"), ("Y", "N"), ("t", "f"), (1, 0), (1.0, 0.0), (True, False)]


@pytest.mark.parametrize("fitted", SPELLINGS, ids=str)
def test_a_flag_is_the_same_in_every_spelling(server, fitted):
    def rows(yes, no):
        return {"member": [yes, yes, yes, no, no, no], "spend": [1, 2, 3, 2, 3, 1]}

    model = server.fit(rows(*fitted), k=2, feature_weights={"member": 4})
    for spelling in SPELLINGS:
        reply = server.predict(model, rows(*spelling))
        assert (reply["labels"], reply["warnings"]) == (model["labels"], [])


def test_spellings_that_one_column_mixes_are_one_level(server):
    model = server.fit({"member": ["Yes", "Yes", "Y", "true", "No", "No", "n", "FALSE"]}, k=2)
    assert (sorted(cluster["center"] for cluster in model["clusters"]), model["inertia"]) == ([["No"], ["Yes"]], 0)


def test_letters_and_amounts_are_not_flags(server):
    model = server.fit({"sex": ["F", "M"] * 3, "income": [10, 20, 30, 40, 50, 60]}, k=2)
    assert server.predict(model, [{"sex": "no", "income": 10}])["warnings"][0]["code"] == "unseen_level"
    problem(server.send("/predict", [{"sex": "F", "income": "no"}], model_id=model["id"]), 422, "non_numeric_value")


@pytest.mark.parametrize("spell", [str, repr, lambda row: str(row.tolist())], ids=["str", "repr", "list"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_printed_arrays_are_read_whole(server, spell, dtype):
    rows = np.random.default_rng(1).normal(size=(8, 40)).astype(dtype)
    rows[1, 0], rows[2] = 1e-9, np.arange(40)
    frame = pl.DataFrame({"id": list("abcdefghi"), "x": range(9), "v": [None, *map(spell, rows)]})
    model = server.fit(csv(frame), k=1, features=[f"v_{j}" for j in range(40)])
    assert model["clusters"][0]["center"] == pytest.approx(rows.mean(axis=0), abs=1e-5)


@pytest.mark.parametrize("cell", [str(np.linspace(0, 1, 1536)), repr(np.ones(1536)), "[0.1, 0.2, … 0.9]"])
def test_abbreviated_arrays_are_refused(server, cell):
    frame = pl.DataFrame({"x": [1, 2, 3], "v": ["[0.1 0.2]", cell, cell]})
    for rows, where in ((csv(frame), "line 3"), (frame.to_dicts(), "row 1")):
        assert f"{where}, column 'v'" in problem(server.send("/models", rows, k=1), 422, "abbreviated_list")


@pytest.mark.parametrize("name", ["x^2", "x\x01", "(µ/ý"])
def test_a_header_that_starts_like_a_packed_file_is_text(server, name):
    model = server.fit(f"{name},y\n1,2\n3,4\n".encode("cp1252"), k=1, encoding="cp1252")
    assert (model["features"], model["clusters"][0]["center"]) == ([name, "y"], [2, 3])

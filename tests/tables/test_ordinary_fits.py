"""Ordinary files, from the upload to a model: what is clustered, and where an error says the fault is."""

import sqlite3
from contextlib import closing

import pytest

from tests.harness import ok, problem
from tests.samples import same_partition, workbook


def test_a_file_without_a_header_is_clustered_and_predicted(server):
    content = "东,2959.1,730.7\n南,2859.7,695.4\n西,1495.6,515.9\n北,1406.3,477.7\n".encode()
    model = server.fit(content, k=2)
    assert (model["features"], model["warnings"][0]["code"]) == (["x1", "x2"], "no_header")
    assert same_partition(model["labels"], [0, 0, 1, 1])
    assert server.predict(model, content)["ids"] == list("东南西北")


@pytest.mark.parametrize("mark", ["1", "x", "✓", "Yes"])
def test_a_blank_among_ticks_is_a_no(server, mark):
    rows = [f"{at},{mark * (at < 3)},{mark * (3 <= at < 5)}" for at in range(8)]
    model = server.fit("\n".join(["id,email,sms", *rows]).encode(), k=3)
    assert model["features"] == ["email", "sms"]
    assert same_partition(model["labels"], [0, 0, 0, 1, 1, 2, 2, 2])
    for email, row in [(None, 7), (0, 7), ("no", 7), (1, 0), ("x", 0)]:
        reply = server.predict(model, [{"email": email, "sms": None}])
        assert (reply["labels"], reply["warnings"]) == ([model["labels"][row]], [])

    query = server.get(f"/models/{model['id']}/export?format=sql&dialect=sqlite&table=people").text
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("CREATE TABLE people (id, email, sms)")
        database.executemany("INSERT INTO people VALUES (?, ?, ?)", [[c or None for c in r.split(",")] for r in rows])
        labels = database.execute(f"SELECT cluster FROM ({query.rstrip().rstrip(';')})").fetchall()
    assert [label for (label,) in labels] == model["labels"]


@pytest.mark.parametrize(("spell", "factor"), [("NGN {}", 1), ("${}K", 1000), ("{}万", 10_000), ("{} kg", 1)])
def test_amounts_are_clustered_and_one_more_is_predicted(server, spell, factor):
    amounts = [spell.format(number) for number in ("12.50", "13.50", "80.00", "82.00")]
    model = server.fit({"name": list("abcd"), "v": amounts, "visits": [3, 4, 3, 4]}, k=2)
    assert sorted(cluster["center"][0] for cluster in model["clusters"]) == pytest.approx([13 * factor, 81 * factor])
    assert server.predict(model, [{"v": spell.format(79), "visits": 3}])["labels"] == [model["labels"][2]]


def test_two_values_weigh_alike_as_words_and_as_codes(server, rng):
    is_first, spend = rng.random(200) < 0.3, rng.normal(50, 10, 200).tolist()
    sexes = ([first if one else second for one in is_first] for first, second in ("FM", (1, 2)))
    as_words, as_codes = (server.fit({"sex": sex, "spend": spend}, k=3) for sex in sexes)
    assert as_codes["inertia"] == pytest.approx(as_words["inertia"])


def test_an_error_gives_its_line_at_a_fit_and_at_a_predict(server):
    grid = [["Shops"], [], ["x", "y"], [1, 2], [], [2, 3], [8, "nine"], [9, 8]]
    text = "\n".join(",".join(map(str, row)) for row in grid).encode()
    model = server.fit({"x": [1, 8], "y": [2, 9]}, k=2)
    for content, where in ((text, "line 7, column 'y'"), (workbook(grid, top=2), "row 9 of the sheet, column 'y'")):
        dataset = ok(server.send("/datasets", content), 201)
        assert where in dataset["columns"][1]["summary"]["problem"]
        for rows, source in ((content, {}), (None, {"dataset_id": dataset["id"]})):
            assert where in problem(server.send("/models", rows, k=2, **source), 422)
            assert where in problem(server.send("/predict", rows, model_id=model["id"], **source), 422)


def test_an_error_in_a_queued_job_gives_its_line_and_part(server):
    dataset = server.upload(b"x,y\n" + b"1,2\n3,4\n" * 30_000)
    ok(server.send(f"/datasets/{dataset}/parts", b"# more\nx,y\n5,6\n7,oops\n8,9\n"), 201)
    assert "line 4 in part 2, column 'y'" in problem(server.send("/models", None, k=2, dataset_id=dataset), 422)


def test_places_are_told_of_haversine_and_of_failed_geocodes(server):
    def codes(content, **options):
        found = {warning["code"] for warning in server.fit(content, k=2, **options)["warnings"]}
        return found & {"coordinates", "null_island"}

    towns = b"Latitude,Longitude\n48.1,11.5\n48.2,11.6\n52.5,13.4\n52.4,13.3\n"
    assert (codes(towns), codes(towns, metric="haversine")) == ({"coordinates"}, set())
    assert codes(towns + b"0,0\n", metric="haversine") == {"null_island"}
    assert codes(towns + b"0,0\n1,1\n", metric="haversine") == set()


def test_equal_rows_share_a_density_cluster(server):
    values = [5] * 7 + [6] * 5 + [7] * 3 + [40] * 4 + [41] * 6 + [42] * 5
    content = "\n".join(map(str, values)).encode()
    model = server.fit(content, algorithm="hdbscan")
    assert same_partition(model["labels"], [value > 20 for value in values])
    assert server.predict(model, content)["labels"] == model["labels"]

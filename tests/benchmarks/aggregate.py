"""A purchase log to a table of customers, beside pandas reading the same file and grouping it."""

import gzip
import io
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl

from tests.benchmarks.measuring import beside, timed
from tests.harness import ok

OPTIONS = {"by": "CustomerID", "time": "InvoiceDate", "amount": ["Quantity", "UnitPrice"], "order": "InvoiceNo"}
ISO, DAY_FIRST = "%Y-%m-%d %H:%M:%S", "%d/%m/%Y %H:%M"


def generated(n, time_format):
    """Five lines an order and eight orders a customer, with some returns and some orders without a customer."""
    rng = np.random.default_rng(0)
    orders = np.sort(rng.integers(n // 5, size=n))
    customers = np.where(rng.random(n // 5) < 0.1, np.nan, 10_000 + rng.integers(n // 40, size=n // 5))
    seconds = 1_700_000_000 + np.sort(rng.integers(730 * 86_400, size=n // 5))
    columns = {
        "InvoiceNo": 500_000 + orders,
        "Category": pl.Series([f"aisle {j}" for j in range(12)])[rng.integers(12, size=n)],
        "Quantity": rng.geometric(0.3, n) * np.where(rng.random(n) < 0.02, -1, 1),
        "InvoiceDate": pl.from_epoch(pl.Series(seconds)).dt.to_string(time_format)[orders],
        "UnitPrice": rng.lognormal(1, 1, n).round(2),
        "CustomerID": pl.Series(customers[orders], nan_to_null=True),
    }
    return pl.DataFrame(columns)


def with_pandas(path, time_format):
    """The same answer, from a script that is told the format of the times and reads only the columns it needs."""
    log = pd.read_csv(path, usecols=["CustomerID", "InvoiceDate", "Quantity", "UnitPrice", "InvoiceNo"])
    log["time"] = pd.to_datetime(log["InvoiceDate"], format=time_format)
    log["amount"] = log["Quantity"] * log["UnitPrice"]
    bought = log[log["amount"] > 0].groupby("CustomerID").agg(last=("time", "max"), frequency=("InvoiceNo", "nunique"))
    bought["recency"] = (log["time"].max() - bought.pop("last")).dt.days
    return bought.join(log.groupby("CustomerID")["amount"].sum().rename("monetary"))


def compare(bench, name, path, time_format):
    server = bench.server

    def upload():
        with path.open("rb") as file:
            return ok(server.post("/datasets", files={"file": file}))["id"]

    def aggregate(dataset):
        return ok(server.post(f"/datasets/{dataset}/aggregate", json=OPTIONS))["id"]

    theirs, expected = timed(lambda: with_pandas(path, time_format), 3)
    dataset = upload()
    stored, result = timed(lambda: aggregate(dataset), 3)
    from_file = timed(lambda: aggregate(upload()), 3)[0]

    ours = pd.read_csv(io.BytesIO(server.get(f"/datasets/{result}/rows").content), index_col=0)
    np.testing.assert_allclose(ours.loc[expected.index, expected.columns], expected, atol=1e-6)
    bench.row(name, *beside(theirs, stored, from_file), met=theirs / max(stored, from_file) >= 3)


def run(bench):
    bench.table("A log to customers (3x)", "log", "pandas", "from the dataset", "ratio", "from the file", "ratio")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "log.csv")
        for packed in bench.files("tables", "online_retail.csv.gz"):
            compare(bench, packed.name, packed, ISO)
            path.write_bytes(gzip.decompress(packed.read_bytes()))
            compare(bench, packed.stem, path, ISO)
        for name, time_format in (("ISO times", ISO), ("day first", DAY_FIRST)):
            generated(1_000_000, time_format).write_csv(path)
            compare(bench, f"1,000,000 lines, {name}", path, time_format)

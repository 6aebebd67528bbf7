"""Turns a stored log into a dataset of one row for each customer, reading one part at a time."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import polars as pl

from clusterd.core.run import Run
from clusterd.jobs.kinds import JobKind, JobPlan, JobSpec, Outcome
from clusterd.operations.datasets import dataset_document, part_frames, store_part
from clusterd.schemas.datasets import AggregateOptions
from clusterd.schemas.replies import to_json
from clusterd.settings import Settings
from clusterd.storage.blobs import Blobs
from clusterd.storage.catalog import Catalog
from clusterd.storage.ids import new_id, timestamp
from clusterd.storage.queries import Record
from clusterd.storage.results import NewDataset
from clusterd.storage.row_files import StoredRows
from clusterd.storage.row_source import RowSource
from clusterd.tables.days import DateOrder, settle_order
from clusterd.tables.purchases.customers import customer_table
from clusterd.tables.purchases.lines import LineReader, read_as_of
from clusterd.tables.purchases.shares import MOST_LEVELS
from clusterd.tables.purchases.totals import Totals, merged, totals_of
from clusterd.tables.rows import Table, settled
from clusterd.tables.times import OrderOf, written_days

# The multiply-adds that take as long as one line of a log does.
WORK_PER_LINE = 10_000
# Grouping takes a few times the memory of what is grouped.
MEMORY_FACTOR = 3


def _date_order(options: AggregateOptions, parts: Callable[[], Iterator[pl.DataFrame]] | None) -> OrderOf:
    """Returns what settles the order of days, once. It reads all `parts`, since a later one may hold the proof."""
    order, column = options.date_order, options.time or ""

    def order_of(days: list[str]) -> DateOrder:
        nonlocal order
        if order is None:
            every_day = {day for part in parts() for day in written_days(part[column])} if parts else days
            order = settle_order(every_day, column)
        return order

    return order_of


def aggregate(options: AggregateOptions, stored: StoredRows, blobs: Blobs, run: Run) -> Table:
    """Returns the customers of a stored log."""
    n_rows, as_of = sum(stored["sizes"]), read_as_of(options)
    part_bytes = stored["bytes"] * max(stored["sizes"]) / n_rows

    def parts() -> Iterator[pl.DataFrame]:
        for part in part_frames(stored, blobs, options.columns):
            run.on_progress(reader.n_rows / n_rows)
            yield part

    order_of = _date_order(options, parts if len(stored["keys"]) > 1 else None)
    reader = LineReader(options, settled(options.decimal, stored["decimal"]), order_of)

    run.require(MEMORY_FACTOR * part_bytes)
    held: list[Totals] = []
    for part in parts():
        held.append(totals_of(reader.read(part), options, as_of))
        size = sum(totals.size for totals in held)
        run.require(MEMORY_FACTOR * max(size, part_bytes))
        if size > 2 * held[0].size:  # merging only at each doubling keeps the work linear in the parts
            held = [merged(held)]
    reader.require_readable()

    totals = merged(held)
    if options.shares:
        n_columns = min((options.max_levels or MOST_LEVELS) + 1, totals.levels["level"].n_unique())
        run.require(MEMORY_FACTOR * 8 * n_columns * totals.customers.height)
    customers = customer_table(totals, reader, as_of)
    return replace(customers, notices=(*customers.notices, *stored["notices"]))


def _plan(
    options: AggregateOptions, source: RowSource, catalog: Catalog, settings: Settings
) -> JobPlan[AggregateOptions]:
    read_as_of(options)
    return JobPlan(options.for_columns(source.stored["columns"]), WORK_PER_LINE * source.n)


def _run(options: AggregateOptions, spec: JobSpec, blobs: Blobs, run: Run) -> NewDataset:
    customers = aggregate(options, spec.rows, blobs, run.stage(0, 0.9))
    run.on_progress(0.9)

    rows, columns = store_part(RowSource.of(customers), blobs, run.for_rows(len(customers)))
    rows["id_column"], columns[0]["type"] = rows["columns"][0], "identifier"
    dataset = NewDataset(new_id("data"), options.name, timestamp(), rows, columns)
    return dataset._replace(document=to_json(dataset_document(dataset)))


def _read(catalog: Catalog, job: Record) -> Outcome:
    return Outcome(job.result_id, to_json(dataset_document(catalog.dataset(job.result_id))))


AGGREGATE = JobKind("aggregate", "/datasets", AggregateOptions, plan=_plan, run=_run, read=_read)

"""How each customer's amount divides among the levels of a category."""

import numpy as np
import polars as pl

from clusterd.errors import Notice, notice, quoted
from clusterd.tables.column_types import MISSING_LEVEL, level_keys
from clusterd.tables.purchases.options import LogOptions
from clusterd.tables.rows import tidy_name
from clusterd.tables.times import map_distinct

OTHER = "other"
# Sums are rounded here, so that a purchase and its return leave exactly nothing.
DECIMALS = 9
MOST_NAME_CHARACTERS = 60
FEWEST_LEVELS, MOST_LEVELS = 3, 20
# A column for a rarer level is 0 in nearly every row, and once scaled it would give its few rows a cluster.
RARE_SHARE = 0.01


def _shares(levels: pl.DataFrame) -> pl.DataFrame:
    """Returns each `id`'s `share` of each `key`. The shares of one id lie between 0 and 1, and sum to 1.

    A level's returns bring it down to nothing at most. Where that leaves a customer no amount, lines count instead.
    """
    net = levels.lazy().group_by("id", "key").agg(pl.col("amount").sum().round(DECIMALS).clip(0), pl.col("lines").sum())
    amount, lines = pl.col("amount"), pl.col("lines")
    share = (amount / amount.sum().over("id")).fill_nan(lines / lines.sum().over("id"))
    return net.select("id", "key", share=share).collect()


def _levels_to_keep(mean_shares: pl.Series) -> int:
    """Returns how many levels get a column: all if they are few, and else those that are not rare."""
    if len(mean_shares) <= MOST_LEVELS:
        return len(mean_shares)
    return min(max(int((mean_shares >= RARE_SHARE).sum()), FEWEST_LEVELS), MOST_LEVELS)


def _spellings(levels: pl.DataFrame, keys: list[str]) -> dict[str, str]:
    """Returns the commonest spelling of each of these levels."""
    counts = levels.filter(pl.col("key").is_in(keys)).group_by("key", "level").agg(pl.col("lines").sum())
    spelled = dict(counts.drop_nulls().sort("lines", "level", descending=[False, True]).select("key", "level").rows())
    return {key: key if key == MISSING_LEVEL else spelled.get(key, key) for key in keys}


def share_columns(levels: pl.DataFrame, ids: pl.Series, options: LogOptions) -> tuple[list[pl.Series], list[Notice]]:
    """Returns a column for each leading level, with a row for each of `ids`, and one for all other levels.

    Levels rank by their mean share, so that one large order does not earn a column that is 0 for everyone else.
    """
    levels = levels.with_columns(key=map_distinct(levels["level"], level_keys).fill_null(MISSING_LEVEL))
    shares = _shares(levels)
    ranking = shares.group_by("key").agg(pl.col("share").sum().round(DECIMALS) / len(ids))
    ranking = ranking.sort("share", "key", descending=[True, False])

    keys, notices = ranking["key"].to_list(), []
    n_kept = options.max_levels or _levels_to_keep(ranking["share"])
    if len(keys) > n_kept:
        keys = [*[key for key in keys if key != OTHER][:n_kept], OTHER]
        joined = ranking.filter(~pl.col("key").is_in(keys[:-1]))["share"]
        message = (
            f"{quoted(options.shares)} has {ranking.height:,} levels. The {len(keys) - 1} leading ones have a column "
            f"each, and share_other holds the rest, which is {joined.sum():.0%} of the amount for the average row. "
            "Set max_levels for more or fewer, or name a coarser category."
        )
        notices.append(notice("levels_joined", message, "max_levels"))

    table = np.zeros((len(keys), len(ids)))
    rows = shares["id"].replace_strict(ids, pl.int_range(len(ids), eager=True))
    columns = shares["key"].replace_strict(keys, range(len(keys)), default=len(keys) - 1)
    np.add.at(table, (columns.to_numpy(), rows.to_numpy()), shares["share"].to_numpy())

    names = (f"share_{tidy_name(level)[:MOST_NAME_CHARACTERS]}" for level in _spellings(levels, keys).values())
    return [pl.Series(name, column) for name, column in zip(names, table.round(12), strict=True)], notices

"""Files as people save them give the table that they show."""

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

from clusterd.errors import InvalidInputError
from clusterd.tables.column_types import judge
from clusterd.tables.flags import text_as_numbers
from clusterd.tables.lines import with_lines
from clusterd.tables.readers.formats import read
from clusterd.tables.readers.options import Hints
from clusterd.tables.rows import Table, place
from tests.samples import written


def upload(content):
    return read(content if isinstance(content, bytes) else content.encode(), "", Hints(max_bytes=10**7))


def parsed(content):
    rows = upload(content).rows
    return rows.frame.to_dict(as_series=False) if isinstance(rows, Table) else rows.tolist()


def merged_workbook(rows, ranges, top=0, left=0):
    """Each range is a first row and column, and a last row and column."""

    def write(buffer):
        with xlsxwriter.Workbook(buffer) as book:
            book.add_worksheet("About").merge_range(0, 0, 5, 0, "Notes")
            sheet = book.add_worksheet("Data & more")
            for first_row, first_column, last_row, last_column in ranges:
                sheet.merge_range(top + first_row, left + first_column, top + last_row, left + last_column, "")
            for at, row in enumerate(rows):
                sheet.write_row(top + at, left, row)

    return written(write)


def cases(table):
    return pytest.mark.parametrize(("content", "expected"), table.values(), ids=table)


XY = {"x": [1, 8], "y": [2, 9]}
LEVELS = ["p,x,s", "e,x,y", "e,b,s", "p,x,y", "e,b,y"] * 2


@cases(
    {
        "class last": ("5.1,3.5,a\n7.0,3.2,b\n", {"x0": [5.1, 7], "x1": [3.5, 3.2], "x2": ["a", "b"]}),
        "name first": ("北,29.5,7\n南,14.5,5\n", {"x0": ["北", "南"], "x1": [29.5, 14.5], "x2": [7, 5]}),
        "spaces": ("AAT  0.49  cp\nACE  0.07  im\n", {"x0": ["AAT", "ACE"], "x1": [0.49, 0.07], "x2": ["cp", "im"]}),
        "a gap first": ("?,1,a\n3,2,b\n4,1,b\n", {"x0": [None, 3, 4], "x1": [1, 2, 1], "x2": ["a", "b", "b"]}),
        "only levels": ("\n".join(LEVELS), {f"x{j}": [row[2 * j] for row in LEVELS] for j in range(3)}),
        "doubled tabs": (
            "1\t2\t1\n8\t\t9\t2\n7\t9\t\t2\n1\t1\t1\n2\t1\t1\n",
            [[1, 2, 1], [8, 9, 2], [7, 9, 2], [1, 1, 1], [2, 1, 1]],
        ),
        "a late doubled tab": ("1\t2\n" * 300 + "8\t\t9\n", [[1, 2]] * 300 + [[8, 9]]),
    }
)
def test_a_file_without_a_header_keeps_its_first_row(content, expected):
    assert parsed(content) == expected


@pytest.mark.parametrize("header", ["name,400,410,425,430", ",9,3,7,1", "land,2023,2022,2021,2020", "id,1,2,3,4"])
def test_numbers_can_still_be_names(header):
    body = "a,0.5,0.1,0.9,0.2\nb,0.3,0.8,0.2,0.4\nc,0.7,0.6,0.1,0.3\nd,0.2,0.1,0.4,0.3\n"
    assert list(parsed(f"{header}\n{body}"))[1:] == header.split(",")[1:]


def test_a_count_of_the_rows_is_an_id_without_a_header_too():
    table = upload("".join(f"{row + 1},{row * 7 % 5}.5,{'ab'[row % 2]}\n" for row in range(20))).rows
    assert judge(table.frame["x0"], is_first=True).kind == "identifier"


@cases(
    {
        "a banner": ("###\n## Rows: 2\n## Mean: [4, 5]\n###\n1 2\n8 9\n", [[1, 2], [8, 9]]),
        "numpy": ("# x y\n1 2\n8 9\n", XY),
        "numpy with commas": ("# made today, by us\n# x,y\n1,2\n8,9\n", XY),
        "no space": ("#x\ty\n1\t2\n8\t9\n", XY),
        "spaces above tabs": ("# Columns: x y\n#----\n1\t2\n8\t9\n", XY),
        "above a header": ('# Source: a 5" disk, copied\n\n#two, parts\nx,y\n1,2\n8,9\n', XY),
        "percent signs": ("% a note of some words\n% x y\n1 2\n8 9\n", XY),
        "long": ("# a line; or, two\n" * 400 + "x,y\n1,2\n8,9\n", XY),
        "among the rows": ("x,y\n1,2\n# one, two, three\n#more\n8,9\n# end, here\n", XY),
        "among spaced rows": ("1 2\n# the second group\n8 9\n", [[1, 2], [8, 9]]),
        "a column named #": ("#,y\n1,2\n8,9\n", {"#": [1, 8], "y": [2, 9]}),
        "a count": ("# of orders,y\n1,2\n8,9\n", {"# of orders": [1, 8], "y": [2, 9]}),
        "a share": ("% paid,y\n1,2\n8,9\n", {"% paid": [1, 8], "y": [2, 9]}),
        "order numbers": ("id,y\n#1001,2\n#1002,\n", {"id": ["#1001", "#1002"], "y": [2, None]}),
        "colours": ("#ff0000,2\n#00ff00,9\nblue,3\n", {"x0": ["#ff0000", "#00ff00", "blue"], "x1": [2, 9, 3]}),
        "inside a cell": ('x,y\n1,"a\n# b"\n8,c\n', {"x": [1, 8], "y": ["a\n# b", "c"]}),
    }
)
def test_comments_are_skipped_and_a_commented_header_names_the_columns(content, expected):
    assert parsed(content) == expected


ARFF = "% about\n\n@RELATION r\n@attribute 'petal width' REAL\n@Attribute kind{'a, b',c}\n\n@DATA\n"


@pytest.mark.parametrize("rows", ["1.5, 'a, b'\n% note\n\n?,c\r\n0,c", "{0 1.5}\n{0 ?, 1 c}\n{1 c}\n"])
def test_arff_has_its_declared_names(rows):
    assert parsed(ARFF + rows) == {"petal width": [1.5, None, 0], "kind": ["a, b", "c", "c"]}


def test_a_short_arff_row_is_named():
    with pytest.raises(InvalidInputError, match="line 9 has 1"):
        upload(ARFF + "1,c\n2\n")


BODY = "a,3,40,4\nb,23,340,24\n"


@cases(
    {
        "groups with blanks": ("Shop,Age,Spend,\n,,Food,Drink\n", ["Shop", "Age", "Spend Food", "Spend Drink"]),
        "one group": ("Sales\nShop,Spend,,\n,Tea,Food,Drink\n", ["Shop", "Spend Tea", "Spend Food", "Spend Drink"]),
        "repeated names": (",2023,,2024\nShop,Q1,Q2,Q1\n", ["Shop", "2023 Q1", "2023 Q2", "2024 Q1"]),
        "years below": ("Shop,Sales,,Cost\n,2023,2024,2023\n", ["Shop", "Sales 2023", "Sales 2024", "Cost 2023"]),
        "pandas": (",v,v,w\n,sum,max,sum\nshop,,,\n", ["shop", "v sum", "v max", "w sum"]),
        "pandas, one each": (",u,v,w\n,sum,max,sum\nshop,,,\n", ["shop", "u sum", "v max", "w sum"]),
        "pandas, no index name": (",v,v,w\n,sum,max,sum\n", ["(index)", "v sum", "v max", "w sum"]),
        "names that need no group": (",,Spend,\nShop,Age,Food,Drink\n", ["Shop", "Age", "Food", "Drink"]),
        "units": (",Age,Food,Drink\n,years,$,$\n", ["(index)", "Age", "Food", "Drink"]),
        "orange": ("kind,x,y,z\nd,c,c,c\nclass,,,\n", ["kind", "x", "y", "z"]),
    }
)
def test_a_header_of_several_rows_names_each_column(content, expected):
    table = parsed(content + BODY)
    assert (list(table), table[expected[2]]) == (expected, [40, 340])


def test_two_sparse_rows_are_one_header():
    header = "a,b,c,d,e,Spend,,,,,,\n,,,,,f,g,h,i,j,k,l\n"
    assert list(parsed(header + "1,2,3,4,5,6,7,8,9,1,2,3\n" * 4)) == [*"abcde", *(f"Spend {c}" for c in "fghijkl")]


@pytest.mark.parametrize("margin", [0, 2])
def test_a_merged_cell_stands_for_each_of_its_rows(margin):
    rows = [
        ["Shops of the year"],
        ["Region", "Rent", "Spend", None],
        [None, None, "Food", "Drink"],
        ["North", 100, 1, 2],
        [None, None, 2, 3],
        ["South", None, 8, 9],
        [None, None, 9, 7],
    ]
    ranges = [(0, 0, 0, 3), (1, 0, 2, 0), (1, 1, 2, 1), (1, 2, 1, 3), (3, 0, 4, 0), (5, 0, 6, 0), (3, 1, 5, 1)]
    assert parsed(merged_workbook(rows, ranges, margin, margin)) == {
        "Region": ["North", "North", "South", "South"],
        "Rent": [100, 100, 100, None],
        "Spend Food": [1, 2, 8, 9],
        "Spend Drink": [2, 3, 9, 7],
    }


SHOPS = ["A,3,41", "B,4,52", "C,6,45", "D,20,403", "E,22,420", "F,21,410"]


@pytest.mark.parametrize(
    "rows",
    [
        [*SHOPS, "Everything,76,1371"],
        ["Insgesamt,76,1371", *SHOPS],
        [*SHOPS[:3], "World,76,1371", *SHOPS[3:]],
        [*SHOPS, ",76,1371"],
        [*SHOPS, "All,12.67,1371"],
        [*SHOPS, "Total,76,1371", "Average,12.7,228.5", "", "Source: us"],
        [*SHOPS, "Total,90,2000"],
        [*SHOPS[:3], "North,13,138", *SHOPS[3:], "South,63,1233", "Both,76,1371"],
        ["North,13,138", *SHOPS[:3], "South,63,1233", *SHOPS[3:], "Grand Total,76,1371"],
    ],
    ids=lambda rows: " ".join(row for row in rows if row not in SHOPS),
)
def test_a_row_that_sums_others_is_skipped_whatever_its_label(rows):
    table = upload("\n".join(["shop,visits,spend", *rows])).rows
    assert (table.frame["shop"].to_list(), table.notices[0]["code"]) == (list("ABCDEF"), "rows_skipped")


def test_a_total_ends_a_long_file_or_stands_among_ids():
    assert len(upload("n,x\n" + "a,3\nb,4.5\n" * 30_000 + "All,225000\n").rows) == 60_000
    assert parsed("id,x\n1,5\n2,7\n3,9\nTotal,8\n") == {"id": [1, 2, 3], "x": [5, 7, 9]}


@pytest.mark.parametrize(
    "rows",
    [
        ["Shell,83,340", "Eni,31,90", "BP,70,280", "Total,99,200"],
        ["a,1,1", "b,2,2", "c,3,3", "d,4,4", "e,10,10"],
        ["a,0,1234", "b,0,0", "c,0,0", "d,0,1234"],
        ["a,123,456", "b,123,456", "c,789,321", "d,789,321"],
        ["Good,1,2", "Average,3,4", "Poor,5,1", "Average,2,2"],
    ],
)
def test_a_row_that_only_resembles_a_total_stays(rows):
    assert len(upload("\n".join(["name,x,y", *rows])).rows) == len(rows)


@given(st.integers(0, 10**6), st.integers(4, 40), st.integers(1, 4))
def test_skewed_rows_are_not_taken_for_totals(seed, n, d):
    values = np.random.default_rng(seed).lognormal(3, 2, (n, d)).round()
    assert len(upload(pl.DataFrame(values).write_csv()).rows) == n


@given(st.lists(st.integers(0, 12), min_size=2, max_size=6), st.integers(3, 100), st.booleans())
def test_small_counts_are_not_taken_for_subtotals(cycle, times, is_shuffled):
    counts = np.tile(cycle, times)
    counts = np.random.default_rng(times).permutation(counts) if is_shuffled else counts
    assert len(upload(pl.DataFrame({"plan": "basic", "count": counts}).write_csv()).rows) == len(counts)


def test_flags_are_not_taken_for_subtotals(rng):
    for _ in range(200):
        assert len(upload(pl.DataFrame(rng.integers(2, size=(20, 4))).write_csv()).rows) == 20


@pytest.mark.parametrize("cycle", [[0, 1, 1, 1], [1, 2, 3], [15, 30, 45]])
def test_a_cycle_that_adds_up_is_no_run_of_subtotals(cycle):
    assert len(upload("\n".join(["step", *map(str, cycle * 100)])).rows) == 100 * len(cycle)


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["NGN 1,200.50", "NGN 90.00", "-NGN 5.25"], [1200.5, 90, -5.25]),
        (["Rp 1.500.000", "Rp 25.000", "N/A"], [1_500_000, 25_000, None]),
        (["KSh 1200", "KSh 350", "KSh 87"], [1200, 350, 87]),
        (["RM12.50", "RM8.00", "RM120.90"], [12.5, 8, 120.9]),
        (["1 200,5 UAH", "90 UAH", "0"], [1200.5, 90, 0]),
        (["$1.2K", "$950", "$3.4m"], [1200, 950, 3_400_000]),
        (["1.2M", "900K", "2B"], [1_200_000, 900_000, 2e9]),
        (["1.2万", "3亿", "5000元"], [12_000, 3e8, 5000]),
        (["12.5 kg", "13kg", "80 KG"], [12.5, 13, 80]),
        (["1 year", "2 years", "11 years"], [1, 2, 11]),
        (["1.8m", "1.65 m", "2 m"], [1.8, 1.65, 2]),
        (["-3.5 °C", "21 °C", "4°C"], [-3.5, 21, 4]),
        (["85 m²", "120 m²", "64 m²"], [85, 120, 64]),
    ],
    ids=str,
)
def test_an_amount_is_a_number_in_any_currency_or_unit(cells, numbers):
    table = upload(pl.DataFrame({"n": [1, 5, 2], "v": cells}).write_csv()).rows
    column = table.frame["v"]
    assert judge(column).kind == "number"
    read_as = text_as_numbers(column, table.decimal, fitting=True) if column.dtype == pl.String else column
    assert read_as.to_list() == numbers


@pytest.mark.parametrize(
    "cells",
    [
        ["INV 1001", "INV 1002", "INV 1017"],
        ["Room 12", "Room 7", "Room 130"],
        ["Q1", "Q2", "Q3"],
        ["v1.2", "v1.3", "v2.0"],
        ["4G", "5G", "3G"],
        ["5th", "6th", "7th"],
        ["12 kg", "30 lb", "2 st"],
        ["900k", "1.2m", "3m"],
        ["2 years"] * 10 + ["3 years"] * 10 + ["10+ years"],
    ],
    ids=lambda cells: cells[0],
)
def test_codes_and_mixed_units_are_not_numbers(cells):
    assert judge(pl.Series("v", cells)).kind != "number"


def test_a_cell_in_another_unit_is_named():
    with pytest.raises(InvalidInputError, match="'30 lb' at row 2"):
        text_as_numbers(pl.Series("w", ["12 kg", "13 kg", "30 lb"]), None, fitting=True)


@pytest.mark.parametrize("name", ["POSTALCODE", "ORDERNUMBER", "InvoiceNo", "custid", "#", "order_no", "CUSTOMERID"])
def test_a_code_that_repeats_is_no_quantity(name):
    table = upload(f"{name},spend\n301,1\n301,12\n302,2\n415,11\n416,3\n416,13\n").rows
    assert judge(table.frame[name], is_first=True).kind == "identifier"


@cases(
    {
        "titles and blanks": ("Shops\n\nx,y\n1,2\n\n\n8,9\n", "line 7"),
        "line breaks in cells": ('x,y\n1,"a\nb\nc"\n8,d\n', "line 5"),
        "comments": ("# one\n# x y\n#\n1 2\n# more words here\n8 9\n", "line 6"),
        "excel's separator": ("sep=;\r\nx;y\r\n1;2\r\n8;9\r\n", "line 4"),
        "a stray quote": ('x,y\n1,5" disk\n\n8,d\n', "line 4"),
        "a total on top": ("x,y\nTotal,11\n1,2\n8,9\n", "line 4"),
        "json lines": ('{"x": 1}\n\n{"x": 8}\n', "line 3"),
        "arff": (ARFF + "1,c\n\n2,c\n", "line 10"),
        "a sheet": (merged_workbook([["x", "y"], [1, 2], [], [8, 9]], [], top=3, left=1), "row 7 of the sheet"),
    }
)
def test_the_second_row_is_cited_by_its_line(content, expected):
    assert with_lines(place(1, "x"), [(2, upload(content).lines)]) == f"{expected}, column 'x'"


def test_a_report_with_all_of_these_is_read():
    header = "Sales by shop, 2025\nShop,Floor,Spend,\n,,Food,Drink\n"
    rows = 'North,85 m²,$1.2K,$300\nSouth,120 m²,$9.1K,$850\nEast,64 m²,$2.4K,$410\nAll,269 m²,$12.7K,"$1,560"\n'
    table = parsed(header + rows)
    assert (list(table), table["Spend Drink"]) == (["Shop", "Floor", "Spend Food", "Spend Drink"], [300, 850, 410])

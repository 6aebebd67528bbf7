"""Which of a matrix's numbers are refused as it is read, and which are left for a model to judge."""

import numpy as np
import pytest

from clusterd.errors import InvalidInputError
from clusterd.operations.intake import Body, read_body
from clusterd.schemas.options import DatasetOptions, DriftOptions, FitOptions, PredictOptions, SelectOptions
from clusterd.tables.readers.options import FileOptions
from tests.harness import npy

WITH_A_MODEL = [(PredictOptions, {"model_id": "m"}), (DriftOptions, {}), (FitOptions, {"previous_model": "m"})]
WITHOUT = [(kind, {}) for kind in (FitOptions, SelectOptions, DatasetOptions, FileOptions)]


def read(matrix, kind, query):
    return read_body(Body(npy(np.array(matrix)), "application/x-npy", False, list(query.items()), 10**6), kind)[1]


@pytest.mark.parametrize(("kind", "query"), WITH_A_MODEL)
def test_a_model_decides_about_missing_numbers_but_not_about_infinite_ones(kind, query):
    np.testing.assert_array_equal(read([[np.nan, 1], [2, 3]], kind, query), [[np.nan, 1], [2, 3]])
    for value in (np.inf, -np.inf, 1e200):
        with pytest.raises(InvalidInputError, match="row 1"):
            read([[np.nan, 1], [2, value]], kind, query)


@pytest.mark.parametrize(("kind", "query"), [*WITHOUT, (FitOptions, {"previous_model": "m", "missing": "error"})])
def test_a_missing_number_is_refused_where_no_model_decides(kind, query):
    with pytest.raises(InvalidInputError, match="row 0"):
        read([[np.nan, 1], [2, 3]], kind, query)

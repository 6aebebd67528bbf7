"""The Python client. It speaks only the public HTTP interface, and loads neither Numba nor FastAPI.

with Client("http://127.0.0.1:8000") as clusterd:
    model = clusterd.fit("customers.csv", k=4)
    clusterd.predict(model, new_rows).labels
"""

from clusterd.client.client import Client
from clusterd.client.results import Cluster, Dataset, Model, Prediction, Selection
from clusterd.client.transport import ApiError, NoServerError

__all__ = ["ApiError", "Client", "Cluster", "Dataset", "Model", "NoServerError", "Prediction", "Selection"]

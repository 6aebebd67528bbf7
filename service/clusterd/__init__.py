"""clusterd: a REST service for clustering, and its Python client.

from clusterd import Client

model = Client().fit("customers.csv")
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from clusterd.client import ApiError, Client, Cluster, Dataset, Model, NoServerError, Prediction, Selection

__version__ = "0.1.0"
__all__ = ["ApiError", "Client", "Cluster", "Dataset", "Model", "NoServerError", "Prediction", "Selection"]


def __getattr__(name: str) -> Any:
    """Loads the client on first use, so that the server's processes and `--help` start without it."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("clusterd.client"), name)

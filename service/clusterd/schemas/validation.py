"""Checks options against their model, from JSON or from text, and says in one line what is wrong."""

from difflib import get_close_matches
from functools import cache
from typing import Any, TypeVar

import pydantic_core
from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError
from pydantic_core import ErrorDetails

from clusterd.errors import InvalidInputError, quoted
from clusterd.tables.readers.options import FileOptions

Options = TypeVar("Options", bound=BaseModel)

# What other tools call our options.
SYNONYMS = {
    "k": "n_clusters num_clusters clusters centers",
    "seed": "random_state",
    "weights": "sample_weight",
    "data": "X rows points",
    "algorithm": "method",
    "metric": "distance",
    "scale": "standardize normalize",
    "truth": "y labels",
    "delimiter": "sep separator",
    "model_id": "model",
    "dataset_id": "dataset",
    "k_min": "min_k",
    "k_max": "max_k",
}


def _unknown(name: str, model: type[BaseModel]) -> InvalidInputError:
    known = [*model.model_fields, *(["data", "columns", "index"] if issubclass(model, FileOptions) else [])]
    meant = [option for option, others in SYNONYMS.items() if name in others.split()]
    close = [option for option in [*meant, *get_close_matches(name.lower()[:50], known, 1)] if option in known]
    hint = f"Did you mean {close[0]}?" if close else "/docs lists this route's options; rows go under data."
    return InvalidInputError("unknown_option", f"Unknown option {quoted(name)}. {hint}")


def _invalid(problems: list[ErrorDetails]) -> InvalidInputError:
    """About the first option that is wrong. Of a union's alternatives, the one that got furthest says most."""
    same_option = [problem for problem in problems if problem["loc"][:1] == problems[0]["loc"][:1]]
    depth = max(len(problem["loc"]) for problem in same_option)
    deepest = [problem for problem in same_option if len(problem["loc"]) == depth]
    location = deepest[0]["loc"]
    where = "".join([*map(str, location[:1]), *(f"[{part}]" for part in location[1:] if isinstance(part, int))])
    wanted = (problem["msg"].removeprefix("Value error, ").removeprefix("Input ") for problem in deepest[:3])
    what = ", or ".join(dict.fromkeys(wanted))[:300]
    return InvalidInputError(
        "invalid_option", f"{where}: {what}." if where else f"{what}.", str(location[0]) if where else None
    )


def validated(model: type[Options], values: object) -> Options:
    """Returns the values as options, or refuses them with the first fault."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        problems = error.errors(include_url=False, include_input=False, include_context=False)
    for problem in problems:
        if problem["type"] == "extra_forbidden" and len(problem["loc"]) == 1:
            raise _unknown(str(problem["loc"][0]), model)
    raise _invalid(problems)


@cache
def _adapter(model: type[BaseModel], name: str) -> TypeAdapter[Any]:
    annotation: Any = model.model_fields[name].annotation
    return TypeAdapter(annotation, config=ConfigDict(strict=True))


def _json_or_text(text: str) -> object:
    try:
        return pydantic_core.from_json(text)
    except ValueError:
        return text


def from_text(model: type[BaseModel], name: str, texts: list[str]) -> object:
    """Reads a value from a query or a form, as the first reading of the text that the option's type accepts.

    A list is JSON, or the option repeated, or values with commas between them.
    """
    if name not in model.model_fields:
        return texts[0]
    parts = texts if len(texts) > 1 else [part.strip() for part in texts[0].split(",") if part.strip()]
    single = [texts[0], _json_or_text(texts[0])] if len(texts) == 1 else []
    readings = [*single, parts, [_json_or_text(part) for part in parts]]
    for reading in readings:
        try:
            _adapter(model, name).validate_python(reading)
        except ValidationError:
            continue
        return reading
    return single[-1] if single else texts

"""What a reader process does with a stored model or an image. Each returns the bytes of a reply."""

import orjson

from clusterd.core.run import Run
from clusterd.insight import drift, profile, projection
from clusterd.operations.intake import Body, options_from
from clusterd.schemas.options import ImageOptions
from clusterd.schemas.replies import to_json
from clusterd.schemas.validation import validated
from clusterd.storage.artifacts import load_model
from clusterd.storage.blobs import Blobs
from clusterd.storage.results import ModelHead
from clusterd.storage.row_source import RowSource


def profile_of(head: ModelHead, blobs: Blobs, run: Run) -> bytes:
    """Returns what sets each of a model's clusters apart, as JSON."""
    return to_json(profile.profile(head.id, load_model(blobs, head.artifact), head.cluster_names))


def projection_of(head: ModelHead, method: projection.Method, limit: int, blobs: Blobs, run: Run) -> bytes:
    """Returns up to `limit` training rows projected for a plot, as JSON."""
    return to_json(projection.projection(head.id, load_model(blobs, head.artifact), head.cluster_names, method, limit))


def history_of(head: ModelHead, blobs: Blobs, run: Run) -> bytes:
    """Returns the steps that a model's fit took, as JSON."""
    return to_json(projection.history(head.id, load_model(blobs, head.artifact)))


def drift_of(head: ModelHead, source: RowSource, blobs: Blobs, run: Run) -> bytes:
    """Returns how new rows differ from a model's training rows, as JSON."""
    return to_json(drift.drift(head.id, load_model(blobs, head.artifact), source.load(blobs), run))


def chart_of(head: ModelHead, chart: str, image_format: str, blobs: Blobs, run: Run) -> bytes:
    """Draws one of a model's charts."""
    from clusterd.insight.charts import model_chart  # matplotlib takes half a second to import

    return model_chart(load_model(blobs, head.artifact), head.cluster_names, chart, image_format)


def curves_of(selection: bytes, image_format: str, run: Run) -> bytes:
    """Draws the scores of a stored k-selection."""
    from clusterd.insight.charts import selection_chart

    return selection_chart(orjson.loads(selection), image_format)


def recoloured(body: Body, as_image: bool, run: Run) -> bytes:
    """Returns an uploaded image in k colours as a PNG, or else those colours as JSON."""
    from clusterd.insight.images import palette, quantize  # only readers need Pillow

    content, _, pairs = body.opened()
    options = validated(ImageOptions, options_from(pairs, ImageOptions))
    arguments = content, options.k, options.effort, options.seed, run
    return quantize(*arguments) if as_image else to_json(palette(*arguments))

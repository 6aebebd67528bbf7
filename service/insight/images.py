"""An image's k colours, by k-means over its distinct colours weighted by how much of each is visible."""

import io
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError
from typing_extensions import TypedDict

from service.core.arrays import Doubles, Labels, Points, frozen
from service.core.assignment import assign, packed
from service.core.kmeans import EffortName, kmeans
from service.core.methods.centroids import plan_of
from service.core.run import Run, serial_blas
from service.core.spec import Spec
from service.errors import InvalidInputError, TooLargeError, UnreadableError, UnsupportedFormatError

MAX_PIXELS = 64_000_000
Image.MAX_IMAGE_PIXELS = None  # ours is checked before any pixel is decoded
Bytes = np.typing.NDArray[np.uint8]


class Colour(TypedDict):
    hex: str
    rgb: list[int]
    share: float


class Palette(TypedDict):
    """By falling share of the visible image. An image with fewer than k colours gives those that it has."""

    colors: list[Colour]
    width: int
    height: int


def _decode(content: bytes) -> tuple[Bytes, bytes | None]:
    """Upright RGBA pixels, and the colour profile if it describes RGB."""
    try:
        with Image.open(io.BytesIO(content), formats=["PNG", "JPEG", "WEBP"]) as image:
            if image.width * image.height > MAX_PIXELS:
                raise TooLargeError(
                    "image_too_large",
                    f"The image is {image.width} x {image.height}; the limit is {MAX_PIXELS:,} pixels. Scale it down.",
                )
            profile = image.info.get("icc_profile") if image.mode in ("RGB", "RGBA", "P") else None
            upright = ImageOps.exif_transpose(image)
            if upright.mode.startswith("I"):  # 16-bit grey, which converting would clip
                upright = Image.fromarray((np.asarray(upright) >> 8).astype(np.uint8))
            return np.asarray(upright.convert("RGBA")), profile
    except UnidentifiedImageError:
        raise UnsupportedFormatError(
            "unsupported_format",
            "The body is not a PNG, JPEG or WebP image. Send one with --data-binary, or as a form's file.",
        ) from None
    except (OSError, ValueError, SyntaxError, EOFError):
        raise UnreadableError("invalid_image", "The image is damaged or cut short. Send the whole file.") from None


class _Reduction(NamedTuple):
    codes: np.typing.NDArray[np.uint32]  # each distinct colour, as 0xBBGGRR
    labels: Labels
    colours: Bytes
    shares: Doubles


def _reduce(pixels: Bytes, k: int, effort: EffortName, seed: int, run: Run) -> _Reduction:
    distinct, counts = np.unique(pixels.view("<u4"), return_counts=True)
    opacity = distinct >> 24
    codes, places = np.unique(distinct[opacity > 0] & 0xFFFFFF, return_inverse=True)
    if not len(codes):
        raise InvalidInputError("no_rows", "The image is fully transparent, so it has no colours.")
    weights = np.bincount(places, (counts * opacity)[opacity > 0])
    channels = codes.astype("<u4").view(np.uint8).reshape(-1, 4)[:, :3]
    points = Points.of(channels.astype(np.float32), weights.astype(np.float64))
    plan = plan_of(points, Spec(effort=effort), min(k, points.n))
    with serial_blas():
        centres = kmeans(points, plan, np.random.default_rng(seed), run).centres
    colours = np.unique(np.rint(centres), axis=0)
    labels = assign(frozen(points.rows), packed(colours), run)[0]
    shares = np.bincount(labels, weights, len(colours)) / weights.sum()
    return _Reduction(codes, labels, colours.astype(np.uint8), shares)


def palette(content: bytes, k: int, effort: EffortName, seed: int, run: Run) -> Palette:
    pixels = _decode(content)[0]
    _, _, colours, shares = _reduce(pixels, k, effort, seed, run)
    order = np.argsort(-shares, kind="stable")[: np.count_nonzero(shares)]
    listed = [
        Colour(hex="#" + colours[at].tobytes().hex(), rgb=colours[at].tolist(), share=float(shares[at])) for at in order
    ]
    return Palette(colors=listed, width=pixels.shape[1], height=pixels.shape[0])


def quantize(content: bytes, k: int, effort: EffortName, seed: int, run: Run) -> bytes:
    """A PNG in which each pixel has the nearest of the k colours, and the transparency that it had."""
    pixels, profile = _decode(content)
    codes, labels, colours, _ = _reduce(pixels, k, effort, seed, run)
    lookup = np.zeros(2**24, np.uint8)
    lookup[codes] = labels
    image = Image.fromarray(lookup[pixels.view("<u4")[..., 0] & 0xFFFFFF])
    image.putpalette(colours.tobytes())
    if pixels[..., 3].min() < 255:
        image = image.convert("RGB")
        image.putalpha(Image.fromarray(pixels[..., 3]))
    image.save(buffer := io.BytesIO(), "PNG", compress_level=3, icc_profile=profile)
    return buffer.getvalue()

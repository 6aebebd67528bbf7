"""An image's k colours, by k-means over its distinct colours weighted by how much of each is visible."""

import io
import warnings
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageCms, ImageFile, UnidentifiedImageError
from typing_extensions import TypedDict

from clusterd.core.algorithms.kmeans.variants import quick_kmeans
from clusterd.core.arrays import Doubles, Labels, Points, frozen
from clusterd.core.assignment import assign, packed
from clusterd.core.duplicates import count_distinct
from clusterd.core.options import EffortName
from clusterd.core.run import Run, serial_blas
from clusterd.errors import InvalidInputError, TooLargeError, UnreadableError, UnsupportedFormatError

MAX_PIXELS = 64_000_000
Image.MAX_IMAGE_PIXELS = None  # ours is checked before any pixel is decoded
Bytes = np.typing.NDArray[np.uint8]

# By EXIF orientation.
TRANSPOSITIONS: dict[object, Image.Transpose] = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
GREY_LEVELS: dict[object, int] = {"L;2": 3, "L;4": 15}  # the highest value in a PNG of fewer than 8 bits
ICC_SPACE = slice(16, 20)  # where a profile's header names the colour space that it describes


class Colour(TypedDict):
    """One colour of a palette, with its share of the visible image."""

    hex: str
    rgb: list[int]
    share: float


class Palette(TypedDict):
    """Lists colours by falling share of the visible image. An image with fewer than k gives those that it has."""

    colors: list[Colour]
    width: int
    height: int


def _exif_transposed(image: Image.Image, source: Image.Image) -> Image.Image:
    """Turns an image as its source's EXIF says. Pillow's own way rewrites every tag, and fails on an odd one."""
    try:
        turn = TRANSPOSITIONS.get(source.getexif().get(ExifTags.Base.Orientation))
    except Exception:  # damaged tags raise errors of many kinds, and leave the pixels good
        turn = None
    return image if turn is None else image.transpose(turn)


def _in_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    """Converts to sRGB by an ICC profile. As in a browser, one that is broken or for other channels is ignored."""
    if profile:
        with suppress(ImageCms.PyCMSError):
            # The shortcuts that make millions of colours quick would be off by several steps in dark greys.
            flags = ImageCms.Flags.NOOPTIMIZE if image.mode == "L" else ImageCms.Flags.NONE
            srgb = ImageCms.createProfile("sRGB")
            return ImageCms.buildTransform(io.BytesIO(profile), srgb, image.mode, "RGB", flags=flags).apply(image)
    return image.convert("RGB")


def _colours_in_srgb(colours: Bytes, profile: bytes | None) -> Bytes:
    """Converts (n, 3) colours. An image has far fewer of them than pixels."""
    if not profile:
        return colours
    is_grey = profile[ICC_SPACE] == b"GRAY" and (colours == colours[:, :1]).all()
    return np.asarray(_in_srgb(Image.fromarray(colours[None, :, 0] if is_grey else colours[None]), profile)).reshape(
        -1, 3
    )


def _in_eight_bits(image: ImageFile.ImageFile) -> Image.Image:
    """Loads the pixels. A PNG names its transparent colour in its own bit depth, which Pillow does not allow for."""
    layout = image.tile[0].args if image.format == "PNG" and image.tile else None
    image.load()
    key = image.info.get("transparency")

    if image.mode.startswith("I"):  # 16-bit grey, which converting would clip
        greys = np.asarray(image)
        narrowed = Image.fromarray((greys >> 8).astype(np.uint8))
        if key is not None:
            narrowed.putalpha(Image.fromarray(greys != key))
        return narrowed

    if key is not None and layout == "RGB;16B":
        image.info["transparency"] = tuple(channel >> 8 for channel in key)
    elif key is not None and layout in GREY_LEVELS and key <= GREY_LEVELS[layout]:
        image.info["transparency"] = key * 255 // GREY_LEVELS[layout]
    return image


def _decode(content: bytes) -> tuple[Bytes, bytes | None]:
    """Gives upright RGBA pixels, and the ICC profile that their colours are still in."""
    try:
        with (
            warnings.catch_warnings(action="ignore"),  # about odd tags; they would only litter the log
            Image.open(io.BytesIO(content), formats=["PNG", "JPEG", "WEBP"]) as source,
        ):
            if source.width * source.height > MAX_PIXELS:
                size = f"{source.width} x {source.height}"
                raise TooLargeError(
                    "image_too_large", f"The image is {size}; the limit is {MAX_PIXELS:,} pixels. Scale it down."
                )
            image, profile = _in_eight_bits(source), source.info.get("icc_profile")
            if image.mode == "CMYK":
                image, profile = _in_srgb(image, profile), None
            return np.asarray(_exif_transposed(image, source).convert("RGBA")), profile
    except UnidentifiedImageError:
        raise UnsupportedFormatError(
            "unsupported_format",
            "The body is not a PNG, JPEG or WebP image. Send one with --data-binary, or as a form's file.",
        ) from None
    except (OSError, ValueError, SyntaxError, EOFError):
        raise UnreadableError("invalid_image", "The image is damaged or cut short. Send the whole file.") from None


class _Quantization(NamedTuple):
    codes: np.typing.NDArray[np.uint32]  # each distinct colour, as 0xBBGGRR
    labels: Labels
    colours: Bytes
    shares: Doubles


def _reduce(pixels: Bytes, profile: bytes | None, k: int, effort: EffortName, seed: int, run: Run) -> _Quantization:
    distinct, counts = np.unique(pixels.view("<u4"), return_counts=True)
    opacity = distinct >> 24
    codes, inverse = np.unique(distinct[opacity > 0] & 0xFFFFFF, return_inverse=True)
    if not len(codes):
        raise InvalidInputError("no_rows", "The image is fully transparent, so it has no colours.")

    weights = np.bincount(inverse, (counts * opacity)[opacity > 0])
    channels = _colours_in_srgb(codes.astype("<u4").view(np.uint8).reshape(-1, 4)[:, :3], profile)
    points = Points.of(channels.astype(np.float32), weights.astype(np.float64))

    k = count_distinct(points.rows, k)  # a profile can merge colours
    with serial_blas():
        centres = quick_kmeans(points, k, effort, np.random.default_rng(seed), run).centres
    colours = np.unique(np.rint(centres), axis=0)

    labels = assign(frozen(points.rows), packed(colours), run)[0]
    shares = np.bincount(labels, weights, len(colours)) / weights.sum()
    return _Quantization(codes, labels, colours.astype(np.uint8), shares)


def palette(content: bytes, k: int, effort: EffortName, seed: int, run: Run) -> Palette:
    """Returns the k colours that best represent an image."""
    pixels, profile = _decode(content)
    _, _, colours, shares = _reduce(pixels, profile, k, effort, seed, run)
    order = np.argsort(-shares, kind="stable")[: np.count_nonzero(shares)]
    listed = [
        Colour(hex="#" + colours[at].tobytes().hex(), rgb=colours[at].tolist(), share=float(shares[at])) for at in order
    ]
    return Palette(colors=listed, width=pixels.shape[1], height=pixels.shape[0])


def quantize(content: bytes, k: int, effort: EffortName, seed: int, run: Run) -> bytes:
    """Returns an sRGB PNG in which each pixel has the nearest of the k colours, and the transparency that it had."""
    pixels, profile = _decode(content)
    codes, labels, colours, _ = _reduce(pixels, profile, k, effort, seed, run)

    lookup = np.zeros(2**24, np.uint8)
    lookup[codes] = labels
    image = Image.fromarray(lookup[pixels.view("<u4")[..., 0] & 0xFFFFFF])
    image.putpalette(colours.tobytes())
    if pixels[..., 3].min() < 255:
        image = image.convert("RGB")
        image.putalpha(Image.fromarray(pixels[..., 3]))

    image.save(buffer := io.BytesIO(), "PNG", compress_level=3)
    return buffer.getvalue()

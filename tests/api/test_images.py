import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image
from sklearn.datasets import load_sample_image

from tests.harness import ok, problem


def encoded(pixels, image_format="PNG", **options):
    Image.fromarray(np.asarray(pixels, np.uint8)).save(buffer := io.BytesIO(), image_format, **options)
    return buffer.getvalue()


def quantized(server, content, k):
    return Image.open(io.BytesIO(server.send("/quantize", content, k=k).content))


@pytest.mark.parametrize("image_format", ["PNG", "WEBP"])
def test_transparent_pixels_do_not_count_and_stay_transparent(server, image_format):
    pixels = [[[255, 0, 0, 255]] * 3 + [[0, 0, 255, 255]] + [[0, 255, 0, 0]] * 9]
    content = encoded(pixels, image_format, lossless=True)
    palette = ok(server.post("/palette?k=5", content=content))
    assert [(colour["hex"], colour["share"]) for colour in palette["colors"]] == [("#ff0000", 0.75), ("#0000ff", 0.25)]
    assert np.asarray(quantized(server, content, 2))[0, 2:5, 3].tolist() == [255, 255, 0]


def test_a_photo_comes_back_upright(server):
    exif = Image.Exif()
    exif[0x0112] = 6
    image = quantized(server, encoded(np.repeat([[0] * 16 + [255] * 16], 8, axis=0), "JPEG", exif=exif), 2).convert("L")
    assert (image.size, image.getpixel((0, 0)) < 9, image.getpixel((0, 31)) > 240) == ((8, 32), True, True)


@pytest.mark.parametrize("k", [8, 256])
def test_less_error_than_pillow(server, k):
    pixels = load_sample_image("flower.jpg")[::2, ::2]
    ours, pillows = (
        np.asarray(image.convert("RGB"), float)
        for image in (quantized(server, encoded(pixels), k), Image.fromarray(pixels).quantize(k))
    )
    assert len(np.unique(ours.reshape(-1, 3), axis=0)) == k
    assert ((ours - pixels) ** 2).mean() < ((pillows - pixels) ** 2).mean()


def test_what_is_no_usable_image_is_refused(server, rng):
    png = encoded(rng.integers(255, size=(50, 50, 3)))
    header = b"IHDR" + struct.pack(">II", 60_000, 60_000) + png[24:29]
    problem(
        server.send("/palette", png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:]),
        413,
        "image_too_large",
    )
    problem(server.send("/palette", png[:900]), 400, "invalid_image")
    problem(server.send("/palette", b"a,b\n1,2\n"), 415)
    problem(server.send("/palette", png, k=300), 422)

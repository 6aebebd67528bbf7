import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageCms, ImageOps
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


def shares(server, content, k=8):
    return {one["hex"]: one["share"] for one in ok(server.send("/palette", content, k=k))["colors"]}


@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_is_turned_as_pillow_turns_it(server, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    content = encoded(np.arange(6).reshape(2, 3) * 40, exif=exif)
    upright = ImageOps.exif_transpose(Image.open(io.BytesIO(content)))
    np.testing.assert_array_equal(quantized(server, content, 6).convert("L"), upright)


@pytest.mark.parametrize("image_format", ["JPEG", "PNG", "WEBP"])
def test_odd_exif_tags_never_fail_a_good_image(server, rng, image_format):
    exif = Image.Exif()
    exif.update({0x0112: 6, 0x010F: "Maker", 0x011A: 72.0, 0x0128: 2, 0x8769: {0x9003: "2024:01:01"}})
    clean = exif.tobytes()
    mistyped = clean.replace(b"\x01\x0f\x00\x02", b"\x01\x1b\x00\x02")  # text where a resolution belongs
    assert mistyped != clean
    assert quantized(server, encoded(np.zeros((8, 16)), image_format, exif=mistyped), 2).size == (8, 16)
    for _ in range(60):
        odd = np.frombuffer(clean, np.uint8).copy()
        odd[rng.integers(6, len(odd), 3)] = rng.choice([0, 1, 2, 3, 5, 7, 11, 12, 255], 3)
        assert shares(server, encoded(np.zeros((8, 16)), image_format, exif=odd.tobytes())) == {"#000000": 1}


def icc(space, connection, tags):
    """A minimal version 2 profile."""
    start, table, data = 132 + 12 * len(tags), b"", b""
    for name, content in tags.items():
        table += name + struct.pack(">II", start + len(data), len(content))
        data += content
    header = struct.pack(">I4xI4s4s4s12x4s", start + len(data), 0x02100000, b"scnr", space, connection, b"acsp")
    return header.ljust(128, b"\0") + struct.pack(">I", len(tags)) + table + data


def xyz(*values):
    return b"XYZ \0\0\0\0" + struct.pack(">3i", *(round(value * 65536) for value in values))


LINEAR = b"curv" + bytes(8)
# sRGB's primaries with red and blue exchanged, and no gamma.
SWAPPED = icc(
    b"RGB ",
    b"XYZ ",
    {b"bXYZ": xyz(0.43607, 0.22249, 0.01392), b"gXYZ": xyz(0.38515, 0.71687, 0.09708)}
    | {b"rXYZ": xyz(0.14307, 0.06061, 0.7141), b"rTRC": LINEAR, b"gTRC": LINEAR, b"bTRC": LINEAR},
)
LINEAR_GREY = icc(b"GRAY", b"XYZ ", {b"kTRC": LINEAR})
# Without black, any mix of inks prints as the grey of lightness 50.
INKS = b"mft1\0\0\0\0\4\3\2\0" + (np.eye(3) * 65536).astype(">i4").tobytes()
INKS += bytes(range(256)) * 4 + bytes([128, 128, 128, 0, 128, 128]) * 8 + bytes(range(256)) * 3
GREY_INKS = icc(b"CMYK", b"Lab ", {b"A2B0": INKS})


@pytest.mark.parametrize(
    ("mode", "colour", "profile", "expected"),
    [
        ("RGB", (128, 0, 0), SWAPPED, (0, 0, 188)),
        ("RGBA", (128, 0, 0, 99), SWAPPED, (0, 0, 188)),
        ("P", (128, 0, 0), SWAPPED, (0, 0, 188)),
        ("L", 128, LINEAR_GREY, (188,) * 3),
        ("LA", (2, 99), LINEAR_GREY, (22,) * 3),
        ("I;16", 128 * 257, LINEAR_GREY, (188,) * 3),
        ("CMYK", (255, 0, 0, 0), GREY_INKS, (119,) * 3),
        ("CMYK", (255, 0, 0, 0), SWAPPED, (0, 255, 255)),
        ("RGB", (128, 7, 0), ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes(), (128, 7, 0)),
        ("RGB", (128, 0, 0), LINEAR_GREY, (128, 0, 0)),
        ("RGB", (128, 0, 0), SWAPPED[:150], (128, 0, 0)),
        ("RGB", (128, 0, 0), b"no profile", (128, 0, 0)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_colours_are_srgb_and_an_unusable_profile_is_ignored(server, mode, colour, profile, expected):
    Image.new(mode, (8, 8), colour).save(file := io.BytesIO(), "JPEG" if mode == "CMYK" else "PNG", icc_profile=profile)
    (found,) = ok(server.send("/palette", file.getvalue()))["colors"]
    poster = quantized(server, file.getvalue(), 2)
    assert found["rgb"] == pytest.approx(expected, abs=1)
    assert (list(poster.convert("RGB").getpixel((0, 0))), poster.info.get("icc_profile")) == (found["rgb"], None)


@pytest.mark.parametrize(
    ("depth", "colour_type", "row", "key", "visible"),
    [
        (16, 0, struct.pack(">2H", 0x8001, 0x8002), [0x8001], "#808080"),
        (16, 0, struct.pack(">2H", 0, 0xFFFF), [0], "#ffffff"),
        (16, 2, struct.pack(">6H", 0x1020, 0, 0, 0x2000, 0, 0), [0x1020, 0, 0], "#200000"),
        (4, 0, b"\x5f", [5], "#ffffff"),
        (2, 0, b"\xd0", [3], "#555555"),
        (1, 0, b"\x80", [1], "#000000"),
    ],
)
def test_a_pngs_transparent_colour_holds_at_any_depth(server, depth, colour_type, row, key, visible):
    chunks = [
        b"IHDR" + struct.pack(">IIBB3x", 2, 1, depth, colour_type),
        b"tRNS" + struct.pack(f">{len(key)}H", *key),
        b"IDAT" + zlib.compress(b"\0" + row),
        b"IEND",
    ]
    framed = (struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks)
    content = b"\x89PNG\r\n\x1a\n" + b"".join(framed)
    assert shares(server, content) == {visible: 1}
    assert np.asarray(quantized(server, content, 2))[0, :, 3].tolist() == [0, 255]

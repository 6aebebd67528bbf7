"""Bytes in any usual encoding, as UTF-8."""

import codecs

from charset_normalizer import from_bytes

from clusterd.errors import UnreadableError, quoted

# Left free to choose, the detector takes a GB18030 table for Big5.
ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252", "gb18030"]


def as_utf8(content: bytes, encoding: str | None) -> bytes:
    """Returns the text in UTF-8, from the given encoding or the detected one."""
    if encoding in (None, "utf_8") and content.isascii() and b"\0" not in content[:4096]:
        return content  # already UTF-8, and the detector would decode all of it
    if encoding is None and content.startswith(codecs.BOM_UTF8):
        encoding = "utf_8"  # else one stray byte has all the rest, and the mark itself, read as Windows-1252
    # Tables are mostly digits and signs, which the usual threshold would reject as noise.
    matches = from_bytes(
        content, cp_isolation=[encoding] if encoding else ENCODINGS, threshold=10, preemptive_behaviour=False
    )
    # Valid UTF-8 is no accident, however odd it reads; but UTF-16's zero bytes are valid UTF-8 too.
    match = next(
        (match for match in matches if match.encoding == "utf_8" and b"\0" not in content[:4096]), matches.best()
    )
    if match is None:
        tried = quoted(encoding) if encoding else "UTF-8, UTF-16, GB18030 or Windows-1252"
        raise UnreadableError(
            "unreadable_text", f"The body is not text in {tried}. Name its encoding with the encoding option."
        )
    return (content if match.encoding == "utf_8" else str(match).encode()).removeprefix(codecs.BOM_UTF8)

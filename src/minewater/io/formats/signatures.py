"""Recognise a workbook or document by its first bytes, without importing any reader."""

import re

from minewater.core.storage import Upload

SAMPLED_BYTES = 200_000
ZIP_SIGNATURE = b"PK\x03\x04"
OLE_SIGNATURE = b"\xd0\xcf\x11\xe0"
RTF_SIGNATURE = b"{\\rtf"
_PDF_HEADER = re.compile(rb"%PDF-\d\.\d")
_PDF_HEADER_BYTES = 1024  # PDF viewers accept other data before the header
_MARKUP_PREFIX_BYTES = b"\xef\xbb\xbf\xff\xfe \t\r\n"  # byte order marks and white space
_MARKUP_ROOT = re.compile(rb"<(?:\w+:)?(workbook)[\s>]|<(?:html|table|!doctype html)[\s>]", re.IGNORECASE)


def is_workbook(upload: Upload) -> bool:
    """Return whether `upload` is a file for `read_workbook`: a workbook or a document, not delimited text."""
    return (
        upload.content.startswith((ZIP_SIGNATURE, OLE_SIGNATURE, RTF_SIGNATURE))
        or is_pdf(upload)
        or find_markup_root(upload) is not None
    )


def is_pdf(upload: Upload) -> bool:
    header = _PDF_HEADER.search(upload.content, 0, _PDF_HEADER_BYTES)
    return header is not None and (header.start() == 0 or b"%%EOF" in upload.content[-_PDF_HEADER_BYTES:])


def find_markup_root(upload: Upload) -> re.Match[bytes] | None:
    head = upload.content[:SAMPLED_BYTES].replace(b"\0", b"").lstrip(_MARKUP_PREFIX_BYTES)  # UTF-16 pads with zeros
    return _MARKUP_ROOT.search(head) if head.startswith(b"<") else None

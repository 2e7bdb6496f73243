"""Detect the format of a workbook or document from its content, not its file extension, and read its tables."""

import io
import re
import zipfile
from dataclasses import replace

from minewater.core.diagnostics import Finding, InputError, make_finding
from minewater.core.storage import Upload, decode_text
from minewater.io.formats.documents.word import find_document_member, read_word_tables
from minewater.io.formats.excel_xml import list_excel_xml_sheets
from minewater.io.formats.grid import Grid, LazySheet
from minewater.io.formats.html_tables import list_html_sheets
from minewater.io.formats.merged_cells import build_grid
from minewater.io.formats.ods import ODS_CONTENT_MEMBER, list_ods_sheets
from minewater.io.formats.signatures import OLE_SIGNATURE, RTF_SIGNATURE, ZIP_SIGNATURE, find_markup_root, is_pdf
from minewater.io.formats.xls import list_xls_sheets
from minewater.io.formats.xlsx import list_xlsx_sheets

MAX_UNPACKED_BYTES = 500_000_000
_OLE_ENTRY_BYTES = 128
_ODS_MEDIA_TYPE = b"application/vnd.oasis.opendocument.spreadsheet"


def read_workbook(upload: Upload, sheet: str | None, notes: list[Finding], encoding: str | None = None) -> list[Grid]:
    """Return a grid for `sheet`, or for every visible sheet if it is None. `encoding` applies to HTML and XML.

    Each table of a Word or PDF file is a sheet, with a name such as T3 or p12-T1.
    """
    try:
        if (tables := _read_document(upload, notes)) is not None:
            return _select_tables(tables, sheet)
        sheets = _list_sheets(upload, encoding)
        selected_sheets = _select_sheets(sheets, sheet, notes)
        return [
            replace(
                build_grid(lazy_sheet.load(), lazy_sheet.name if len(sheets) > 1 else ""),
                tab_name=lazy_sheet.name,
                uses_1904_dates=lazy_sheet.uses_1904_dates,
            )
            for lazy_sheet in selected_sheets
        ]
    except InputError, KeyboardInterrupt, MemoryError, ImportError:
        raise
    except BaseException as error:  # a Rust panic in python-calamine is not an Exception
        raise InputError("error.workbook_damaged", file=upload.name) from error


def _read_document(upload: Upload, notes: list[Finding]) -> list[Grid] | None:
    """Return the tables of a Word or PDF file, or None if `upload` is neither."""
    if upload.content.startswith(ZIP_SIGNATURE):
        try:
            archive = zipfile.ZipFile(io.BytesIO(upload.content))
        except zipfile.BadZipFile as error:
            if b"word/document" in upload.content or upload.name.lower().endswith(".docx"):
                raise InputError("file.word_damaged", file=upload.name) from error
            raise
        member = find_document_member(archive)
        return read_word_tables(upload.name, archive, member) if member else None
    if upload.content.startswith(OLE_SIGNATURE):
        if _has_ole_stream(upload, "WordDocument") and not _has_ole_stream(upload, "Workbook"):
            raise InputError("file.legacy_word", file=upload.name)
        if upload.name.lower().endswith(".docx"):  # encryption hides the type of the content
            raise InputError("file.word_damaged", file=upload.name)
        if upload.name.lower().endswith(".doc") and _has_ole_stream(upload, "WordDocument"):  # embeds a workbook
            raise InputError("file.legacy_word", file=upload.name)
        return None
    if upload.content.startswith(RTF_SIGNATURE):
        raise InputError("file.legacy_word", file=upload.name)
    if not is_pdf(upload):
        return None
    from minewater.io.formats.documents.pdf import read_pdf_tables  # slow import

    return read_pdf_tables(upload, notes)


def _has_ole_stream(upload: Upload, name: str) -> bool:
    """Return whether a directory entry of the compound file `upload` is called `name`."""
    matches = re.finditer(re.escape(f"{name}\0".encode("utf-16-le")), upload.content)
    return any(match.start() % _OLE_ENTRY_BYTES == 0 for match in matches)


def _select_tables(tables: list[Grid], name: str | None) -> list[Grid]:
    if name is None:
        return tables
    if matching_tables := [table for table in tables if table.sheet.casefold() == name.casefold()]:
        return matching_tables
    raise InputError("file.unknown_table", table=name, tables=[table.sheet for table in tables])


def _select_sheets(sheets: list[LazySheet], sheet: str | None, notes: list[Finding]) -> list[LazySheet]:
    if sheet is None:
        notes += [
            make_finding("read.sheet_hidden", sheet=lazy_sheet.name)
            for lazy_sheet in sheets
            if not lazy_sheet.is_visible
        ]
        return [lazy_sheet for lazy_sheet in sheets if lazy_sheet.is_visible]
    matching_sheets = [lazy_sheet for lazy_sheet in sheets if lazy_sheet.name == sheet]
    if not matching_sheets:
        raise InputError("error.no_sheet", sheet=sheet, sheets=[lazy_sheet.name for lazy_sheet in sheets])
    return matching_sheets


def _list_sheets(upload: Upload, encoding: str | None) -> list[LazySheet]:
    if upload.content.startswith(OLE_SIGNATURE):
        return list_xls_sheets(upload)
    if root := find_markup_root(upload):
        list_sheets = list_excel_xml_sheets if root[1] else list_html_sheets
        return list_sheets(upload.name, decode_text(upload, encoding))
    archive = zipfile.ZipFile(io.BytesIO(upload.content))
    if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
        raise InputError("error.workbook_too_large", file=upload.name, megabytes=MAX_UNPACKED_BYTES // 10**6)
    if ODS_CONTENT_MEMBER in archive.namelist():
        if "mimetype" in archive.namelist() and not archive.read("mimetype").startswith(_ODS_MEDIA_TYPE):
            raise InputError("file.unsupported_archive", file=upload.name)
        return list_ods_sheets(upload.name, archive)
    if "xl/workbook.bin" in archive.namelist():
        # Neither its number formats nor its area can be checked.
        raise InputError("file.binary_workbook", file=upload.name)
    if not any(member.lower().startswith(("xl/", "xl\\")) for member in archive.namelist()):
        raise InputError("file.unsupported_archive", file=upload.name)
    return list_xlsx_sheets(upload, archive)

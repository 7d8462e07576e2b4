"""Writes the ZIP file that answers an access request: a page to read, JSON, CSV and files."""

import csv
import io
import json
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO
from urllib.parse import quote

import jinja2

from orchestration.common.spreadsheets import as_text_cell
from orchestration.privacy.register import Request
from orchestration.privacy.reply.contents import Contents, TableSection
from orchestration.privacy.reply.letters import Letters


def write_zip(
    file: IO[bytes], contents: Contents, request: Request, letters: Letters, *, is_draft: bool
) -> None:
    sections = [*contents.sections.values()]
    information = letters.information(contents.entries)
    template = Path(__file__).with_name("index.html").read_text(encoding="utf-8")
    page = jinja2.Template(template, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        with _text(archive, "index.html") as text:
            text.writelines(
                page.generate(
                    sections=sections,
                    request=request,
                    receipt=request.receipt,
                    information=information,
                    files=len(contents.attachments.extents),
                    language=letters.language,
                    today=letters.today,
                    is_draft=is_draft,
                )
            )
        archive.writestr("information.txt", information)
        with _text(archive, "data.json") as text:
            text.writelines(_json(sections))
        for section in sections:
            # The byte order mark makes spreadsheets read UTF-8.
            with _text(archive, f"csv/{quote(section.title, safe=' ()')}.csv", "utf-8-sig") as text:
                writer = csv.writer(text)
                writer.writerow(map(as_text_cell, section.columns))
                writer.writerows(
                    (as_text_cell(row.cells.get(name)) for name in section.columns)
                    for row in section
                )
        archive.compression = zipfile.ZIP_STORED  # most are compressed already
        for path in contents.attachments.extents:
            with archive.open(path, "w", force_zip64=True) as attachment:
                attachment.writelines(contents.attachments.chunks(path))


@contextmanager
def _text(archive: zipfile.ZipFile, name: str, encoding: str = "utf-8") -> Iterator[IO[str]]:
    with io.TextIOWrapper(archive.open(name, "w", force_zip64=True), encoding, newline="") as text:
        yield text


def _json(sections: list[TableSection]) -> Iterator[str]:
    yield "{"
    for place, section in enumerate(sections):
        yield f"{',' * bool(place)}\n{json.dumps(section.title)}: ["
        yield from (f"{',' * bool(n)}\n{row.json}" for n, row in enumerate(section))
        yield "\n]"
    yield "\n}\n"

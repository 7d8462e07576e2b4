"""The folder below which a column's values name files. No value leads out of it."""

import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from urllib.parse import unquote, urlsplit

from pydantic import SecretStr

from orchestration.common.errors import ServiceError
from orchestration.data_map.entries import MapEntry
from orchestration.data_map.file_store import FileStore

_UNFIT = re.compile(r"://|\x00|\?versionId=|(^|[/\\])\.{0,2}($|[/\\])")


class Folder:
    def __init__(self, entry: MapEntry, field: str, given: SecretStr) -> None:
        url = given.get_secret_value()
        self._given = f"{url.rstrip('/')}/"
        is_local = "://" not in url or url.startswith("file://")
        self._local = Path(url.removeprefix("file://")).expanduser().resolve() if is_local else None
        self.name = f"the folder of {entry.label}.{field}"
        self.store = FileStore(str(self._local or url), self.name)

    def file_named(self, value: str) -> str | None:
        """The file's name below the folder, or None. A value may also be a whole path or URL."""
        if self._local and value.startswith("file://"):
            value = unquote(urlsplit(value).path)
        for start in (self._given, *([f"{self._local}/"] if self._local else []), "./", "/"):
            if value.startswith(start):
                value = value.removeprefix(start)
                break
        name = re.sub(r"/(\.?/)+", "/", value) if self._local else value
        if "://" in value or _UNFIT.search(name):
            return None
        if not self._local:
            return name
        try:
            path = self._local / name
            real = path.resolve()
            is_inside = real.is_relative_to(self._local) and not path.is_symlink()
        except (OSError, RuntimeError):  # such as a name that is too long, or links in a ring
            return None
        return str(real.relative_to(self._local)) if is_inside else None

    def may_name(self, value: str, endings: Collection[str]) -> Iterator[str]:
        """The files with these last names that it could mean. Here a doubt keeps a file."""
        path = self._local and self._local / value.removeprefix(f"{self._local}/").lstrip("/")
        if path and os.path.islink(path):  # noqa: PTH114 - `Path.is_symlink` raises for long names
            value = os.path.realpath(path)
        for text in {value, unquote(value.partition("?")[0])}:
            if text.rpartition("/")[2] not in endings:
                continue
            if name := self.file_named(text):
                yield name
            else:  # such as the file's address on the web
                steps = text.split("/")
                yield from ("/".join(steps[n:]) for n in range(len(steps)))

    def require_there(self) -> None:
        """A disk that is not mounted would make all its files seem gone."""
        if self.store.is_empty():
            raise ServiceError(f"{self.name} is empty or missing; mount it, or correct `files`")


def folders_of(entry: MapEntry) -> dict[str, Folder]:
    """By field."""
    return {field: Folder(entry, field, url) for field, url in entry.files.items()}

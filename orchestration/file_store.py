"""A folder behind an fsspec URL. No error quotes the URL, which may hold a password."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from orchestration.errors import ServiceError, UpkeepError, UsageError
from orchestration.local_files import write_file
from orchestration.settings import Settings


class FileStore:
    def __init__(self, url: str, name: str) -> None:
        """`name` is how messages speak of it."""
        import fsspec  # slow to import, and most commands have no use for it

        self._name = name
        try:
            self._storage, root = fsspec.url_to_fs(url)
        except (ImportError, ValueError):
            raise UsageError(
                f"{name}: its URL's scheme is unknown, or needs a package (for s3://, s3fs)"
            ) from None
        self._root = f"{root.rstrip('/')}/"

    def names(self, folder: str) -> list[str]:
        """Of all files below a folder, sorted."""
        with self._reaching():
            self._storage.invalidate_cache()
            paths = self._storage.find(self._root + folder)
        return sorted(path.removeprefix(self._root) for path in paths)

    def exists(self, name: str) -> bool:
        with self._reaching():
            self._storage.invalidate_cache()
            return bool(self._storage.exists(self._root + name))

    def read(self, name: str) -> bytes:
        with self._reaching():
            return bytes(self._storage.cat_file(self._root + name))

    def write(self, name: str, content: bytes) -> None:
        """The file appears, or replaces its old self, only once it has been read back."""
        path, is_local = self._root + name, "file" in self._storage.protocol
        with self._reaching():
            self._storage.makedirs(path.rpartition("/")[0], exist_ok=True)
            if is_local:
                write_file(Path(path), content)
                return
            draft = f"{path}.draft"
            self._storage.pipe_file(draft, content)
            if self._storage.cat_file(draft) != content:
                raise ServiceError(f"{self._name} did not keep what was written")
            self._storage.mv(draft, path)

    def remove(self, name: str) -> None:
        with self._reaching():
            self._storage.rm_file(self._root + name)

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except UpkeepError:
            raise
        except Exception as error:  # each file system has errors of its own
            raise ServiceError(f"{self._name} cannot be used ({type(error).__name__})") from None


def files_url(settings: Settings) -> str:
    """Where the reports and the obligations are kept."""
    given = settings.files_url.get_secret_value() if settings.files_url else str(settings.home)
    return given if "://" in given else str(Path(given).expanduser().resolve())


def own_files(settings: Settings) -> FileStore:
    if settings.files_url:
        return FileStore(files_url(settings), "UPKEEP_FILES_URL")
    settings.home.mkdir(mode=0o700, parents=True, exist_ok=True)
    return FileStore(files_url(settings), "UPKEEP_HOME")

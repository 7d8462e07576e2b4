"""A folder behind an fsspec URL. No error quotes a password that the URL may hold."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from orchestration.common.errors import ServiceError, UpkeepError, UsageError
from orchestration.common.local_files import DRAFT_SUFFIX, write_file
from orchestration.settings import Settings
from orchestration.settings.files import environment

_CHUNK = 8_000_000


class MissingFileError(ServiceError):
    """The store has answered, and has no such file."""


@dataclass(frozen=True)
class Listing:
    """The names in one folder, sorted."""

    folders: list[str]
    files: list[str]


class FileStore:
    def __init__(self, url: str, name: str) -> None:
        """`name` is how messages speak of it."""
        import fsspec  # slow to import, and most commands have no use for it

        self._name = name
        try:
            self._storage, root = fsspec.url_to_fs(url, **_client_options(url))
        except (ImportError, ValueError):
            raise UsageError(
                f"{name}: its URL's scheme is unknown, or needs a package "
                "(for s3://, install dagster-upkeep[s3])"
            ) from None
        self._root = f"{root.rstrip('/')}/"
        self._bucket = self._root.partition("/")[0]  # empty where paths begin with a slash
        self._bucket_was_seen = False

    def names(self, folder: str) -> list[str]:
        """The names of all files below a folder, sorted."""
        with self._reaching():
            paths = self._storage.find(self._root + folder)
        return sorted(path.removeprefix(self._root) for path in paths)

    def listing(self, folder: str) -> Listing:
        entries = []
        with self._reaching(), suppress(FileNotFoundError):
            entries = self._storage.ls(self._root + folder, detail=True)
        kinds = {PurePosixPath(entry["name"]).name: entry["type"] for entry in entries}
        return Listing(
            sorted(name for name, kind in kinds.items() if kind != "file"),
            sorted(name for name, kind in kinds.items() if kind == "file"),
        )

    def exists(self, name: str) -> bool:
        # The file systems' own `exists` takes any error for a no.
        with self._reaching(), suppress(FileNotFoundError):
            return bool(self._storage.info(self._root + name))
        return False

    def kind_of(self, name: str) -> str | None:
        """Such as `file` or `directory`. None if the store has answered, and has no such name."""
        with self._reaching(), suppress(FileNotFoundError, NotADirectoryError):
            return str(self._storage.info(self._root + name)["type"])
        return None

    def is_empty(self) -> bool:
        if "s3" in self._storage.protocol:  # a listing would go through all of it
            with self._reaching():
                return not self._first_objects()["KeyCount"]
        return self.listing("") == Listing([], [])

    def place_of(self, name: str) -> str:
        """The same for one file, through whichever folder it is named."""
        return str(self._storage.unstrip_protocol(self._root + name))

    def chunks(self, name: str) -> Iterator[bytes]:
        with (
            self._reaching(),
            self._storage.open(self._root + name, "rb", block_size=_CHUNK) as file,
        ):
            while chunk := file.read(_CHUNK):
                yield chunk

    def read(self, name: str) -> bytes:
        with self._reaching():
            try:
                return bytes(self._storage.cat_file(self._root + name))
            except FileNotFoundError:
                raise MissingFileError(f"{self._name} has no file {name}") from None

    def write(self, name: str, content: bytes) -> None:
        """The file appears, or replaces its old self, only once all of it is stored."""
        path = self._root + name
        folder, _, file = path.rpartition("/")
        with self._reaching():
            if not self._bucket:  # a bucket needs no folders, and this would create the bucket
                self._storage.makedirs(folder, exist_ok=True)
            if "file" in self._storage.protocol:
                write_file(Path(path), content)
                return
            if "s3" in self._storage.protocol:
                # An upload is atomic and has a checksum, and a draft would stay as an old version.
                self._storage.pipe_file(path, content)
                return
            draft = f"{folder}/.{file}{DRAFT_SUFFIX}"
            self._storage.pipe_file(draft, content)
            if self._storage.cat_file(draft) != content:
                raise ServiceError(f"{self._name} did not keep what was written")
            self._storage.mv(draft, path)

    def remove(self, name: str) -> None:
        with self._reaching():
            self._storage.rm_file(self._root + name)

    def is_versioned(self, name: str) -> bool:
        with self._reaching():
            return self._storage.info(self._root + name).get("VersionId") not in (None, "null")

    def has_old_versions(self, name: str) -> bool:
        return name in self.old_versions(name)

    def old_versions(self, start: str = "") -> set[str]:
        """The names of the files, also removed ones, of which a bucket keeps an earlier version."""
        if "s3" not in self._storage.protocol:
            return set()
        prefix, names = self._root.partition("/")[2], set[str]()
        after: dict[str, str] = {}
        with self._reaching():
            while True:
                page = self._storage.call_s3(
                    "list_object_versions", Bucket=self._bucket, Prefix=prefix + start, **after
                )
                names |= {each["Key"] for each in page.get("Versions", ()) if not each["IsLatest"]}
                if not page["IsTruncated"]:
                    return {name.removeprefix(prefix) for name in names}
                after = {name: page[f"Next{name}"] for name in ("KeyMarker", "VersionIdMarker")}

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            self._storage.invalidate_cache()
            self._require_bucket()
            yield
        except UpkeepError:
            raise
        except Exception as error:  # each file system has errors of its own
            raise ServiceError(f"{self._name} cannot be used ({type(error).__name__})") from None

    def _first_objects(self) -> Any:
        # A policy may allow no more than this: a listing below the URL's own path.
        prefix = self._root.partition("/")[2]
        return self._storage.call_s3(
            "list_objects_v2", Bucket=self._bucket, Prefix=prefix, MaxKeys=1
        )

    def _require_bucket(self) -> None:
        """A mistyped bucket would read as empty, and some servers create it on the first write."""
        if "s3" in self._storage.protocol and not self._bucket_was_seen:
            try:
                self._first_objects()
            except FileNotFoundError:
                raise ServiceError(
                    f"{self._name} names a bucket that does not exist; correct it, or create that"
                ) from None
            self._bucket_was_seen = True


def _client_options(url: str) -> dict[str, Any]:
    """Clients read the process's variables by themselves, and so would miss those in `.env`."""
    from fsspec.config import set_conf_env

    variables, by_scheme = environment(), dict[str, dict[str, Any]]()
    set_conf_env(by_scheme, variables)
    scheme = url.partition("://")[0]
    if scheme not in ("s3", "s3a"):
        return by_scheme.get(scheme, {})
    client = {
        "region_name": variables.get("AWS_REGION") or variables.get("AWS_DEFAULT_REGION"),
        "verify": variables.get("AWS_CA_BUNDLE"),
    }
    return {
        "key": variables.get("AWS_ACCESS_KEY_ID"),
        "secret": variables.get("AWS_SECRET_ACCESS_KEY"),
        "token": variables.get("AWS_SESSION_TOKEN"),
        "profile": variables.get("AWS_PROFILE"),
        "endpoint_url": variables.get("AWS_ENDPOINT_URL_S3") or variables.get("AWS_ENDPOINT_URL"),
        "client_kwargs": {name: value for name, value in client.items() if value},
        **by_scheme.get(scheme, {}),
    }


def files_url(settings: Settings) -> str:
    """Where the reports and the obligations are kept."""
    given = settings.files_url.get_secret_value() if settings.files_url else str(settings.home)
    return given if "://" in given else str(Path(given).expanduser().resolve())


def own_files(settings: Settings) -> FileStore:
    if settings.files_url:
        return FileStore(files_url(settings), "UPKEEP_FILES_URL")
    settings.home.mkdir(mode=0o700, parents=True, exist_ok=True)
    return FileStore(files_url(settings), "UPKEEP_HOME")

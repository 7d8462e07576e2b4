"""An access file as an answer. It waits on disk, so that its size does not matter."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from tempfile import TemporaryFile
from typing import IO

from fastapi.responses import StreamingResponse

from orchestration.privacy.register import Request

_CHUNK = 1_000_000


def access_download(write: Callable[[IO[bytes]], Request], *, is_draft: bool) -> StreamingResponse:
    with ExitStack() as stack:
        file = stack.enter_context(TemporaryFile())
        request = write(file)
        stack.pop_all()  # from here on the answer closes it
    name = "draft" if is_draft else request.reference
    headers = {
        "Content-Disposition": f'attachment; filename="{name}.zip"',
        "Content-Length": str(file.tell()),
        "Cache-Control": "no-store",
    }
    return StreamingResponse(_chunks(file), media_type="application/zip", headers=headers)


def _chunks(file: IO[bytes]) -> Iterator[bytes]:
    with file:
        file.seek(0)
        while chunk := file.read(_CHUNK):
            yield chunk

"""The settings as they were when `up` or `dev` started, handed down to each process.

Dagster copies `.env` over the environment, and loads Upkeep anew for each run. So the snapshot
travels in variables of its own, and takes the place of both files and of the environment.
"""

import base64
import json
import os
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import count, takewhile
from typing import Self

_PREFIX = "UPKEEP_STARTED_WITH_"
_PART = 100_000  # Linux allows one variable 128 kB


@dataclass(frozen=True)
class Snapshot:
    variables: dict[str, str]
    settings_text: str

    @classmethod
    def of(cls, variables: Mapping[str, str], settings_text: str) -> Self:
        own = {name: value for name, value in variables.items() if not name.startswith(_PREFIX)}
        return cls(own, settings_text)

    @classmethod
    def inherited(cls) -> Self | None:
        parts = takewhile(bool, (os.environ.get(f"{_PREFIX}{n}", "") for n in count()))
        if not (packed := "".join(parts)):
            return None
        return cls(**json.loads(zlib.decompress(base64.b64decode(packed))))

    def as_environment(self) -> dict[str, str]:
        packed = base64.b64encode(zlib.compress(json.dumps(vars(self)).encode())).decode()
        starts = enumerate(range(0, len(packed), _PART))
        return self.variables | {f"{_PREFIX}{n}": packed[at : at + _PART] for n, at in starts}

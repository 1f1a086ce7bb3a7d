"""Writing into a folder that may also hold the user's own files."""

import json
import warnings
from contextlib import suppress
from hashlib import blake2b
from itertools import count
from pathlib import Path

from fmab_gym._utils.atomic import explaining_locks, require_unlocked, write_atomically

_LIST_NAME = ".fmab-files.json"
_PAGE, _PAGE_TITLE = "report.html", b"<title>fmab-gym"
_BESIDE_THE_PAGE = "leaderboard.md leaderboard.tex leaderboard.csv differences.csv tuning.csv"


class Folder:
    """A file is replaced only if it is as we wrote it. Otherwise ours goes beside it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._digests: dict[str, list[str]] = {}  # of what we wrote under each name
        try:
            self._digests = dict(json.loads((path / _LIST_NAME).read_bytes()))
        except (OSError, ValueError, TypeError):
            self._adopt_unlisted_report()

    def write(self, name: str, content: str | bytes) -> Path:
        """Return where it went."""
        if isinstance(content, str):
            content = content.encode(errors="backslashreplace")
        wanted, digest = self.path / name, _digest(content)
        for attempt in count():
            mark = f".fmab{attempt}".removesuffix("1") if attempt else ""
            path = wanted.with_stem(wanted.stem + mark)
            key = path.relative_to(self.path).as_posix()
            with explaining_locks(path):
                old = _digest(path.read_bytes()) if path.is_file() else digest
            if old in (digest, *self._digests.get(key, ())):
                break
        if attempt:
            warnings.warn(
                f"{wanted} is not as fmab-gym wrote it, so it is left alone: see {path.name}",
                stacklevel=2,
            )
        # Listed first, and with the old one, so that the list is true wherever this is cut off.
        self._digests[key] = [old, digest]
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(self.path / _LIST_NAME, json.dumps(self._digests).encode())
        write_atomically(path, content)
        return path

    def require_unlocked(self) -> None:
        """Raise if another program has locked one of the files that we wrote here before."""
        for name in self._digests:
            require_unlocked(self.path / name)

    def _adopt_unlisted_report(self) -> None:
        """A report with no list wrote its page last, so what is newer has been edited since."""
        with suppress(OSError):
            page = self.path / _PAGE
            if _PAGE_TITLE not in page.read_bytes()[:1000]:
                return
            names = (_PAGE, "references.bib", "tuning.png", "tuning.pdf", *_BESIDE_THE_PAGE.split())
            for path in (*(self.path / name for name in names), *self.path.glob("figures/*")):
                if path.is_file() and 0 <= page.stat().st_mtime - path.stat().st_mtime < 3600:
                    key = path.relative_to(self.path).as_posix()
                    self._digests[key] = [_digest(path.read_bytes())]


def _digest(content: bytes) -> str:
    return blake2b(content, digest_size=12).hexdigest()

"""Writing into a folder that may also hold the user's own files.

A file is replaced only if it is still as fmab-gym wrote it. To know that, the folder has a
manifest, `.fmab-files.json`, which lists the digests of what was written under each name. If the
user has edited `references.bib`, say, the new one is written as `references.fmab.bib`. If that is
edited too, the next is `references.fmab2.bib`.
"""

import json
import warnings
from contextlib import suppress
from hashlib import blake2b
from itertools import count
from pathlib import Path

from fmab_gym._utils.atomic import explaining_locks, require_unlocked, write_atomically

_MANIFEST = ".fmab-files.json"

# A report from before there were manifests is recognised by its page's title.
_PAGE = "report.html"
_PAGE_TITLE = b"<title>fmab-gym"
_TITLE_WITHIN_BYTES = 1000
# Such a report had these files and its figures, which were all written shortly before the page.
_REPORT_FILES = (
    _PAGE,
    "references.bib",
    "tuning.png",
    "tuning.pdf",
    "leaderboard.md",
    "leaderboard.tex",
    "leaderboard.csv",
    "differences.csv",
    "tuning.csv",
)
_MAX_SECONDS_BEFORE_PAGE = 3600


class Folder:
    """A folder in which only the files that fmab-gym wrote, and nobody edited, are replaced.

    Attributes:
        path: Where the folder is. It need not exist until something is written.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        # This is the manifest: the digests that each file may have if it is still ours.
        self._digests: dict[str, list[str]] = {}
        try:
            self._digests = dict(json.loads((path / _MANIFEST).read_bytes()))
        except (OSError, ValueError, TypeError):
            with suppress(OSError):
                self._adopt_report_without_manifest()

    def write(self, name: str, content: str | bytes) -> Path:
        """Write a file, beside the user's own if that has the name, and return where it went."""
        if isinstance(content, str):
            content = content.encode(errors="backslashreplace")
        digest = _digest(content)

        wanted = self.path / name
        for attempt in count():
            path = _alternative_path(wanted, attempt)
            with explaining_locks(path):
                old_digest = _digest(path.read_bytes()) if path.is_file() else digest
            our_digests = self._digests.get(self._key(path), ())
            if old_digest in (digest, *our_digests):
                break
        if path != wanted:
            warnings.warn(
                f"{wanted} is not as fmab-gym wrote it, so it is left alone: see {path.name}",
                stacklevel=2,
            )

        # The manifest is written first, and lists both the old content and the new. So it is true
        # wherever the writing is cut off.
        self._digests[self._key(path)] = [old_digest, digest]
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(self.path / _MANIFEST, json.dumps(self._digests).encode())
        write_atomically(path, content)
        return path

    def require_unlocked(self) -> None:
        """Raise if another program has locked one of the files that we wrote here before."""
        for name in self._digests:
            require_unlocked(self.path / name)

    def _key(self, path: Path) -> str:
        """Return a file's name in the manifest."""
        return path.relative_to(self.path).as_posix()

    def _adopt_report_without_manifest(self) -> None:
        """Count the unedited files of a report that has no manifest as ours.

        Such a report wrote its page last, so a file that is newer than the page has been edited.
        """
        page = self.path / _PAGE
        if _PAGE_TITLE not in page.read_bytes()[:_TITLE_WITHIN_BYTES]:
            return

        paths = [self.path / name for name in _REPORT_FILES]
        paths += self.path.glob("figures/*")
        for path in paths:
            if not path.is_file():
                continue
            seconds_before_page = page.stat().st_mtime - path.stat().st_mtime
            if 0 <= seconds_before_page < _MAX_SECONDS_BEFORE_PAGE:
                self._digests[self._key(path)] = [_digest(path.read_bytes())]


def _alternative_path(wanted: Path, attempt: int) -> Path:
    """Return the path to try: `a.csv` at attempt 0, then `a.fmab.csv`, `a.fmab2.csv` and so on."""
    if attempt == 0:
        return wanted
    # The first alternative has no number.
    mark = f".fmab{attempt}".removesuffix("1")
    return wanted.with_stem(wanted.stem + mark)


def _digest(content: bytes) -> str:
    return blake2b(content, digest_size=12).hexdigest()

"""Where versions of files come from: folders, the dumps of passes, and git."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from tvmscript.compare.review.files import Version

_SKIPPED_FOLDERS = (".git", "__pycache__")
_SUBMODULE_MODE = "160000"
_GIT_OBJECT = re.compile(r"[0-9a-f]{40,64}|\.")


class GitError(OSError):
    pass


class Versions(NamedTuple):
    """Two versions of a file. `note` is a change that their contents do not show."""

    old: Version | None
    new: Version | None
    note: str | None = None


def from_file(path: str, name: str | None = None) -> Version | None:
    """git and other tools name the null device for a side that does not exist."""
    return None if path in (os.devnull, "/dev/null") else Version(name or path, Path(path).read_bytes())


def _files_in(folder: str) -> dict[str, Path]:
    def refuse(error: OSError) -> None:
        raise error

    files: dict[str, Path] = {}
    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = [name for name in folders if name not in _SKIPPED_FOLDERS]
        links = [name for name in folders if Path(parent, name).is_symlink()]
        files |= {Path(parent, name).relative_to(folder).as_posix(): Path(parent, name) for name in [*names, *links]}
    return files


def _content(path: Path) -> bytes:
    """A link that leads to no file stands for where it points, as in git. Pipes and devices are never opened."""
    return path.read_bytes() if path.is_file() else os.fsencode(os.readlink(path)) if path.is_symlink() else b""


def from_folders(old: str, new: str) -> Iterator[Versions]:
    sides = _files_in(old), _files_in(new)
    for name in sorted(sides[0].keys() | sides[1].keys()):
        a, b = (Version(name, _content(files[name])) if name in files else None for files in sides)
        if a != b:
            yield Versions(a, b)


def from_steps(paths: Sequence[str]) -> list[Versions]:
    """Each dump with the next. Those in a folder are taken in the order of the numbers in their names."""
    dumps = []
    for path in paths:
        if os.path.isdir(path):
            files = _files_in(path)
            names = sorted([name for name in files if not Path(name).name.startswith(".")], key=_natural_order)
            dumps += [Version(name, _content(files[name])) for name in names]
        else:
            dumps.append(Version(path, Path(path).read_bytes()))
    return [Versions(old, new) for old, new in zip(dumps, dumps[1:])]


def _natural_order(name: str) -> list[str | int]:
    return [int(part) if at % 2 else part for at, part in enumerate(re.split(r"([0-9]+)", name))]


def is_call_from_git(words: Sequence[str]) -> bool:
    """An external diff gets a path, then a file, object and mode for each side, and two more words for a rename."""
    return len(words) in (7, 8, 9) and all(_GIT_OBJECT.fullmatch(words[at]) for at in (2, 5))


def from_git_call(words: Sequence[str]) -> Versions:
    old, new = from_file(words[1], words[0]), from_file(words[4], words[7] if len(words) > 7 else words[0])
    return _with_note(old, new, words[3], words[6])


def _with_note(old: Version | None, new: Version | None, old_mode: str, new_mode: str) -> Versions:
    notes = []
    if old and new:
        notes += ["the file was renamed or copied"] * (old.name != new.name)
        notes += [f"the file's mode changed from {old_mode} to {new_mode}"] * (old_mode != new_mode)
    return Versions(old, new, "; ".join(notes) or None)


def _git(*words: str) -> bytes:
    import subprocess

    result = subprocess.run(["git", *words], capture_output=True)
    if result.returncode:
        reason = result.stderr.decode(errors="replace").partition("\n")[0]
        raise GitError(f"git: {reason.removeprefix('fatal: ')}")
    return result.stdout


def is_revision(word: str) -> bool:
    """Whether git knows `word` as a revision or a range of them."""
    try:
        return not word.startswith("-") and bool(_git("rev-parse", "--revs-only", word, "--"))
    except OSError:
        return False


def from_revisions(revisions: Sequence[str], paths: Sequence[str]) -> Iterator[Versions]:
    """The files that `git diff` would show. With one revision, the new side is the working tree."""
    top = os.fsdecode(_git("rev-parse", "--show-toplevel").removesuffix(b"\n"))
    options = ("--raw", "-z", "--no-abbrev", "--find-renames", "--no-relative", "--end-of-options")
    fields = iter(os.fsdecode(_git("diff", *options, *revisions, "--", *paths)).split("\0")[:-1])
    for entry in fields:
        old_mode, new_mode, old_object, new_object, status = entry.lstrip(":").split()
        old_name = next(fields)
        new_name = next(fields) if status[0] in "RC" else old_name
        old, new = _stored(top, old_name, old_mode, old_object), _stored(top, new_name, new_mode, new_object)
        yield _with_note(old, new, old_mode, new_mode)


def _stored(top: str, name: str, mode: str, identifier: str) -> Version | None:
    if not int(mode):
        return None
    if mode == _SUBMODULE_MODE:
        return Version(name, f"Subproject commit {identifier}\n".encode())
    if identifier.strip("0"):
        return Version(name, _git("cat-file", "blob", identifier))
    path = Path(top, name)
    return Version(name, os.fsencode(os.readlink(path)) if path.is_symlink() else path.read_bytes())

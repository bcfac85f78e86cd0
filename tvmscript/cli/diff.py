"""`tvmscript diff`"""

from __future__ import annotations

import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable
from pathlib import Path

from tvmscript import terminal
from tvmscript.cli import FINE, FOUND_SOMETHING, UsageError, ending_at_ctrl_c
from tvmscript.cli.files import check_not_overwritten
from tvmscript.cli.options import add_input_options, add_release_option
from tvmscript.compare import views
from tvmscript.compare.review import sources
from tvmscript.compare.review.files import compare_files
from tvmscript.compare.review.results import FileDiff, TextDiff
from tvmscript.limits import deep_work

_USAGE = """%(prog)s [options] OLD NEW                       two files, or two folders
       %(prog)s [options] REVISION [REVISION] [PATH...]  in a git repository
       %(prog)s [options] --steps DUMP...                files in order, or a folder of them"""


def configure(parser: ArgumentParser) -> None:
    parser.usage = _USAGE
    parser.add_argument("words", nargs="+", metavar="OLD NEW", help="what to compare")
    parser.add_argument("--steps", action="store_true", help="compare each dump of a series of passes with the next")
    parser.add_argument("--git", action="store_true", help="take revisions, even if there are files of the same names")
    view = parser.add_mutually_exclusive_group()
    view.add_argument("--format", choices=list(views.FORMATS), default="unified", help="the view (default: unified)")
    for *flags, summary in (("-y", "--side-by-side", "show two columns"), ("--stat", "only count the changes")):
        view.add_argument(*flags, dest="format", action="store_const", const=flags[-1][2:], help=summary)
    parser.add_argument("-U", "--context", type=int, default=2, metavar="N", help="unchanged lines around each change")
    parser.add_argument("--full", action="store_true", help="fold and shorten nothing")
    parser.add_argument("--color", choices=("auto", "always", "never"), default="auto")
    parser.add_argument("--width", type=int, metavar="COLUMNS", help="of two columns (default: the terminal's)")
    parser.add_argument("-o", "--output", metavar="FILE", help="write to a file")
    parser.add_argument("--run", action="store_true", help="also run both sides on the same seeded inputs")
    add_input_options(parser)
    add_release_option(parser)


def main(arguments: Namespace) -> int:
    is_driver = not arguments.steps and sources.is_call_from_git(arguments.words)
    if len(arguments.words) == 1 and "GIT_DIFF_PATH_TOTAL" in os.environ:
        print(f"{arguments.words[0]!r} is not merged")
        return FINE
    check_not_overwritten(arguments.output, *arguments.words)
    with ending_at_ctrl_c(), deep_work:
        files = [_compared(pair, arguments) for pair in _versions(arguments, is_driver)]
    if not arguments.steps and not is_driver:
        files = [file for file in files if file.change_count or any(script.outcomes for script in file.scripts)]
    options = views.ViewOptions(max(0, arguments.context), arguments.full, _wants_colour(arguments), arguments.width)
    text = views.render(files, arguments.format, options)
    if arguments.output:
        Path(arguments.output).write_text(text + "\n", "utf-8")
    else:
        terminal.write(text, may_page=not is_driver and arguments.format in ("unified", "side-by-side"))
    # git takes any other status from an external diff for a failure, and stops.
    return FOUND_SOMETHING if not is_driver and any(file.change_count for file in files) else FINE


def _wants_colour(arguments: Namespace) -> bool:
    if arguments.color != "auto" or arguments.output:
        return bool(arguments.color == "always")
    return terminal.has_colour(sys.stdout) or ("GIT_PAGER_IN_USE" in os.environ and not os.environ.get("NO_COLOR"))


def _versions(arguments: Namespace, is_driver: bool) -> Iterable[sources.Versions]:
    words: list[str] = arguments.words
    if is_driver:
        return [sources.from_git_call(words)]
    if arguments.steps:
        if not (steps := sources.from_steps(words)):
            raise UsageError("--steps needs at least two dumps")
        return steps

    def is_revision(word: str) -> bool:
        return (arguments.git or not os.path.lexists(word)) and sources.is_revision(word)

    if arguments.git or is_revision(words[0]):
        # A mistyped revision must not pass for a path that matches nothing, so git is left to refuse it.
        count = 1 + (
            len(words) > 1 and ".." not in words[0] and (is_revision(words[1]) or not os.path.lexists(words[1]))
        )
        return sources.from_revisions(words[:count], words[count:])
    if len(words) != 2:
        raise UsageError("give two files, two folders or git revisions; for a series of files, use --steps")
    old, new = words
    if os.path.isdir(old) and os.path.isdir(new):
        return sources.from_folders(old, new)
    paths = [os.path.join(a, os.path.basename(b)) if os.path.isdir(a) else a for a, b in ((old, new), (new, old))]
    pair = sources.Versions(sources.from_file(paths[0]), sources.from_file(paths[1]))
    for version in pair[:2]:
        if version and version.text() is None:
            raise UsageError(f"{version.name} is not UTF-8 text")
    return [pair]


def _compared(pair: sources.Versions, arguments: Namespace) -> FileDiff:
    file = compare_files(pair.old, pair.new, arguments.release)
    if pair.note:
        file = file._replace(texts=[TextDiff(pair.note), *file.texts])
    if arguments.run:
        from tvmscript.compare.review.running import outcomes

        sizes, scripts = dict(arguments.sizes), list(file.scripts)
        for index, script in enumerate(scripts):
            if script.diff or len(scripts) == 1:
                scripts[index] = script._replace(outcomes=outcomes(script.diff, sizes, arguments.seed))
        file = file._replace(scripts=scripts)
    return file

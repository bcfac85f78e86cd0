"""Fuzzing the parser and the printer behind it. The tests run a little of this; for more:

python tests/fuzzing.py mutate SECONDS [CASES.jsonl.xz ...]    # mutations of the tokens and the parts of scripts
python tests/fuzzing.py atheris SECONDS [CASES.jsonl.xz ...]   # coverage-guided; needs `pip install atheris`
"""

import ast
import json
import lzma
import random
import re
import signal
import sys
import time
import traceback
import warnings
from contextlib import suppress
from functools import cache, lru_cache
from importlib import import_module
from pathlib import Path

TOKEN = re.compile(r'"[^"\n]*"|\w+(?:\.\w+)*|\n *|[^\w\s]| +')
ODDITIES = [
    *("0", "-1", "1", "2**31", "2**63", "1e999", "0.5", "True", "None", "...", '""', '"n"', '"bool"', '"int8x4"'),
    *("()", "[]", "{}", "(1, 2)", "[[1]]", "lambda: 0", "T", "R.Tensor", "T.int32()", "T.handle", "metadata"),
    *("*", "**", ":", ",", "=", "not ", " and ", " if ", "\\", "#", "\t", "\x00", "é", "'", "[0]", "[0:2]", ".shape"),
]
WRAPPERS = [
    *('T.Cast("int64", {})', 'T.Cast("int8", {})', "T.float16({})", "T.uint8({})", "T.int64({})", "T.bool({})"),
    *("-{}", "({} + 1)", "({} * 0)", "({} // 2)", "({} < 2)", "(not {})", "T.Broadcast({}, 4)", "T.min({}, 3)"),
    *("({},)", "[{}]", "({},)[0]", "R.Tuple({})", "R.prim_value({})", "R.shape([{}])", "T.meta_var({})", "{}.data"),
]
OPTIONS = [
    *({}, {}, {}, {}, {"syntax_sugar": False}, {"show_all_ty": False}, {"hide_inferred": True}, {"use_pep695": True}),
    *[{"line_width": 40}, *[{"release": release} for release in ("0.17", "0.23", "0.25", "0.26", "0.27", "0.27")]],
]


def seed_scripts(corpora=()):
    scripts = [path.read_text(encoding="utf-8") for path in sorted(Path(__file__).with_name("cases").glob("*.py"))]
    for corpus in corpora:
        with lzma.open(corpus, "rt") as lines:
            scripts += [case[key] for case in map(json.loads, lines) for key in ("text", "bare") if key in case]
    return [script for script in scripts if len(script) < 2500]


def mutated(scripts, pick):
    return pick.choice([with_other_tokens, with_other_parts])(scripts, pick)


@lru_cache(maxsize=20_000)
def parts_of(script):
    """The ranges of a script's expressions, keywords and statements, by their class in `ast`."""
    starts, parts = [0, *[match.end() for match in re.finditer("\n", script)]], {}
    with suppress(SyntaxError, ValueError, RecursionError, MemoryError, IndexError), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for node in ast.walk(ast.parse(script)):
            if isinstance(node, ast.expr | ast.keyword | ast.stmt):
                place = starts[node.lineno - 1] + node.col_offset, starts[node.end_lineno - 1] + node.end_col_offset
                parts.setdefault("stmt" if isinstance(node, ast.stmt) else type(node).__name__, []).append(place)
    return parts


@cache
def members(prefix):
    from tvmscript.grammar.imports import PREDEFINED

    namespace = PREDEFINED[prefix if prefix in ("R", "I") else "T"]
    return [f"{namespace.name}.{name}" for name in (*namespace.members, *namespace.more())]


def with_other_parts(scripts, pick):
    """Changes that leave the text Python, and so mostly reach the evaluator and the printer."""
    text = pick.choice(scripts)
    places = [(*place, kind) for kind, found in parts_of(text).items() for place in found]
    limit = len(text)
    for start, end, kind in sorted(pick.sample(places, min(len(places), pick.choice([1, 1, 2]))), reverse=True):
        donor = pick.choice([text, pick.choice(scripts)]) if limit == len(text) else pick.choice(scripts)
        like = kind if kind in ("stmt", "keyword") else pick.choice([kind, kind, "Name", "Call", "Constant"])
        old, new = text[start:end], donor[slice(*pick.choice(parts_of(donor).get(like) or [(0, 0)]))] or "None"
        indent = "\n" + " " * (start - text.rfind("\n", 0, start) - 1)
        if kind == "stmt":
            new = pick.choice(["pass", new, new + indent + old, old + indent + new])
        elif kind == "Attribute" and pick.random() < 0.3:
            new = pick.choice(members(old[:1]))
        elif kind == "keyword":
            new = pick.choice(["**{}", new, f"{old}, {new}"])
        else:
            new = pick.choice([new, new, new, pick.choice(ODDITIES[:25]), pick.choice(WRAPPERS).format(old)])
        if end <= limit:
            text, limit = text[:start] + new + text[end:], start
    return text


def with_other_tokens(scripts, pick):
    tokens = TOKEN.findall(pick.choice(scripts))
    for _ in range(pick.choice([1, 1, 1, 2, 3])):
        at, donor = pick.randrange(len(tokens)), pick.choice([tokens, tokens, TOKEN.findall(pick.choice(scripts))])
        # A word in place of a word usually still parses, and so reaches further.
        alike = [
            token
            for token in donor
            if (token[0].isalnum(), token[0] == '"') == (tokens[at][0].isalnum(), tokens[at][0] == '"')
        ]
        start = pick.randrange(len(donor))
        swaps = [[pick.choice(alike or donor)]] * 4 + [[pick.choice(ODDITIES)]] * 3
        tokens[at : at + 1] = pick.choice([*swaps, [" "], [tokens[at]] * 2, donor[start : start + pick.randint(1, 8)]])
    lines = "".join(tokens).split("\n")
    if pick.random() < 0.2:
        lines.insert(pick.randrange(len(lines)), pick.choice(lines))
    return "\n".join(lines)


def exercise(text, check=True, release=None, **options):
    """Any text ends in our own located error, or in IR that survives a round trip. Returns whether it was read."""
    import tvmscript
    from tvmscript.releases import printed_as

    try:
        node = tvmscript.parse(text, check=check)
    except tvmscript.ScriptError as error:
        assert all(item.span or "no script" in item.message for item in error.diagnostics), f"no place in: {error}"
        str(error)
        return False
    try:
        printed = node.script(release, **options)
    except tvmscript.ScriptError as error:
        # Even its own release may lack a spelling, since text dated as old can also use something newer.
        assert "cannot express" in str(error) and error.diagnostics[0].span
        return True
    own, wanted = printed_as(node.release), printed_as(release or node.release)
    again = tvmscript.parse(printed, release=wanted.name, check=check)
    path = own is not wanted and tvmscript.nodes.first_mismatch(node, again)
    is_refined = path and ".var.ty" in repr(path) and (own.loosely_checked or "R.str(" in printed)
    is_output = path and repr(path).endswith(".var") and wanted.boxed_scalars and ", R.Prim(value=" in printed
    if is_refined or is_output:
        # The three bindings that docs/releases.md says are changed; after that nothing may change.
        node, again = again, tvmscript.parse(again.script(), release=wanted.name, check=check)
    tvmscript.assert_structural_equal(node, again)
    return True


def give_up(*_):
    raise TimeoutError("slow")


def report(text, findings):
    """Run one input, and print the first finding of each kind."""
    signal.signal(signal.SIGVTALRM, give_up)
    signal.setitimer(signal.ITIMER_VIRTUAL, 5)
    try:
        exercise(text, check=len(text) % 4 != 0, **OPTIONS[len(text) % len(OPTIONS)])
    except Exception as failure:
        place = traceback.extract_tb(failure.__traceback__)[-1]
        kind = (
            place.filename,
            place.lineno,
            re.sub(r"`.*?`|\d+|<root>.*(?=\.\w+\.\w+)", "", str(failure).partition("\n")[0])[-60:],
        )
        if kind not in findings:
            findings[kind] = text
            print(
                json.dumps(
                    {"where": f"{place.filename}:{place.lineno}", "error": repr(str(failure))[:900], "text": text}
                )
            )
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)


def main(mode, seconds, *corpora):
    scripts, findings = seed_scripts(corpora), {}
    if mode == "atheris":
        import atheris

        with atheris.instrument_imports(include=["tvmscript"]):
            # Only what loads in here guides the search, and the package would load most of itself later.
            for part in ("grammar.earlier.first", "grammar.format_strings", "metadata", "printer.earlier"):
                import_module(f"tvmscript.{part}")
            import_module("tvmscript.ops").all_operators()

        def mutate(data, limit, seed):
            pick, text = random.Random(seed), data.decode(errors="replace")
            if seed % 3 == 0 and data:
                return atheris.Mutate(data, limit)
            return mutated([text] if len(text) > 80 and seed % 5 else scripts, pick).encode()[:limit]

        options = [
            sys.argv[0],
            f"-max_total_time={seconds}",
            "-max_len=3000",
            "-len_control=0",
            "-verbosity=0",
            "-print_final_stats=1",
        ]
        atheris.Setup(options, lambda data: report(data.decode(errors="replace"), findings), custom_mutator=mutate)
        atheris.Fuzz()
    pick, deadline, runs = random.Random(), time.monotonic() + float(seconds), 0
    while time.monotonic() < deadline:
        report(mutated(scripts, pick), findings)
        runs += 1
    print(f"{runs} inputs, {len(findings)} kinds of finding", file=sys.stderr)


if __name__ == "__main__":
    main(*sys.argv[1:])

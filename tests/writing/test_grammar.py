"""The grammar and the evaluator against Python's own."""

import ast
import sysconfig
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tvmscript
from tvmscript import ScriptError
from tvmscript.errors import Mistake, Source, Span
from tvmscript.grammar import load_source, tables
from tvmscript.grammar import syntax as s
from tvmscript.grammar.evaluator import Evaluator, Reading
from tvmscript.grammar.files import predefined
from tvmscript.grammar.lines import read_statements
from tvmscript.grammar.parser import Parser, Places
from tvmscript.releases import NEWEST

INFIX = ["+", "-", "*", "/", "//", "%", "**", "@", "<<", ">>", "&", "|", "^", "and", "or"]
INFIX += ["<", "<=", ">", ">=", "==", "!=", "in", "not in", "is", "is not"]
FORMS = [
    *[f"{{}} {symbol} {{}}" for symbol in INFIX],
    *["-{}", "+{}", "~{}", "not {}", "({})", "({},)", "({}, {})", "[{}, *({})]", "{{({}): {}}}", "{} if {} else {}"],
    *["f({}, k={})", "f(*{}, {}, **{})", "a.b[{}]", "a[{}:{}, ::{}]", "({}).c", "lambda p, q={}: {}", "a[{},]"],
    "[{} for u, v in ({}) if ({})]",
]
ATOMS = st.sampled_from(["a", "b1", "notx", "order", "0", "0x1F", "1_000", "1.5e-3", ".5", "None", "'s'", r'"\n" "t"'])
EXPRESSIONS = st.recursive(
    ATOMS,
    lambda inner: st.builds(lambda form, *parts: form.format(*parts), st.sampled_from(FORMS), inner, inner, inner),
    max_leaves=15,
)


def spelled(node):
    """Our tree as text in which every operation has parentheses."""

    def each(items):
        return "".join(f"{spelled(item)}, " for item in items)

    match node:
        case None:
            return ""
        case s.Name(name):
            return name
        case s.Literal(value) | s.String(value):
            return f"({value!r})"
        case s.Binary(symbol, left, right):
            return f"({spelled(left)} {symbol} {spelled(right)})"
        case s.Unary(symbol, operand):
            return f"({symbol} {spelled(operand)})"
        case s.Comparisons(symbols, operands):
            return "(" + " ".join(f"{spelled(a)} {symbol}" for a, symbol in zip(operands, [*symbols, ""])) + ")"
        case s.Conditional(value, condition, otherwise):
            return f"({spelled(value)} if {spelled(condition)} else {spelled(otherwise)})"
        case s.Attribute(value, name):
            return f"{spelled(value)}.{name}"
        case s.Call(function, arguments):
            return f"{spelled(function)}({each(arguments)})"
        case s.Subscript(value, items, is_tuple):
            return f"{spelled(value)}[{each(items) if is_tuple else spelled(items[0])}]"
        case s.Slice(start, stop, step):
            return f"{spelled(start)}:{spelled(stop)}:{spelled(step)}"
        case s.Keyword(name, value) | s.Parameter(name, None, value):
            return f"{name}={spelled(value)}" if value else name
        case s.Starred(stars, value):
            return stars + spelled(value)
        case s.Display(bracket, items):
            return f"[{each(items)}]" if bracket == "[" else f"({each(items)})"
        case s.Dictionary([s.Entry(key, value)]):
            return f"{{{spelled(key)}: {spelled(value)}}}"
        case s.Lambda(parameters, body):
            return f"(lambda {each(parameters)}: {spelled(body)})"
        case s.Comprehension(_, element, [s.ForClause(target, iterable, [condition])]):
            return f"[{spelled(element)} for {spelled(target)} in {spelled(iterable)} if {spelled(condition)}]"
    raise AssertionError(node)


class PairUp(ast.NodeTransformer):
    """Python keeps `a and b and c` flat; ours leans left."""

    def visit_BoolOp(self, node):
        first, *rest = self.generic_visit(node).values
        for value in rest:
            first = ast.BoolOp(node.op, [first, value])
        return first


def tree(text):
    return ast.dump(PairUp().visit(ast.parse(text, mode="eval")))


@settings(max_examples=400, derandomize=True, deadline=None)
@given(EXPRESSIONS)
def test_expressions_group_as_in_python(text):
    try:
        expected = tree(text)
    except SyntaxError:
        return
    assert tree(spelled(Parser().expression(text))) == expected


def statements_in(statements):
    for statement in statements:
        yield statement
        yield from statements_in([*statement.decorators, *statement.body, *statement.orelse])


@pytest.mark.parametrize("name", ["argparse", "dataclasses", "typing", "asyncio/base_events", "traceback", "tokenize"])
def test_the_standard_library_parses(name):
    source = load_source(Path(sysconfig.get_path("stdlib"), f"{name}.py"))
    found = list(statements_in(read_statements(source, Parser())))
    assert [str(item.syntax.error) for item in found if isinstance(item.syntax, s.Broken)] == []
    definitions = [
        node for node in ast.walk(ast.parse(source.text)) if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
    ]
    assert {(item.syntax.name, item.span.line) for item in found if isinstance(item.syntax, s.Def)} == {
        (node.name, node.lineno) for node in definitions
    }


def evaluated(text):
    evaluator = Evaluator(Reading(NEWEST), predefined)
    (statement,) = read_statements(Source(text), evaluator.reading.parser)
    return evaluator.evaluate(statement.syntax.value)


@pytest.mark.parametrize(
    "text",
    [
        "[i * j for i in range(3) for j in (1, 2) if i != j]",
        "(lambda a, *rest, k=2: (a, rest, k))(1, 2, 3)",
        "{k: v for k, v in zip('ab', reversed([1, 2]))}",
        "(0 or 'x', 1 and None, False and 1 // 0, 1 < 2 < 2, -2**2, 7 // -2, 2 in {1, 2})",
        "(sum([1, 2], 3), max(1, 2.5), min([3, 1]), round(2.5), list(enumerate('ab')), 'abc'[::-1])",
        """f"{1 + 1:03d} {{}} {'a'!r:>{2 * 3}} {1 != 2} {[1, 2][1:][0]=}" 'x'""",
    ],
)
def test_plain_python_has_its_value(text):
    assert evaluated(text) == eval(text)


def test_f_strings_of_python_3_12():
    assert evaluated('str(f"{dict(a=")")["a"]}|{f"{1}"}|{1 +\n2}")') == ")|1|3"


@pytest.mark.parametrize(
    "text",
    [
        "().__class__",
        "T.__dict__",
        "T.exp.function",
        "(lambda: 0).syntax",
        "T.int32(1).replace",
        "__import__('os')",
        "open('x', 'w')",
        "eval('1')",
        "getattr(T, 'members')",
        "'{0.name}'.format(T)",
        "'%r' % T",
        "f'{T.members}'",
        "f'{T!r}'",
        "tvm.os",
        "T['members']",
    ],
)
def test_text_reaches_nothing_of_pythons(text):
    with pytest.raises(Mistake):
        evaluated(text)


def test_the_python_around_a_script_is_not_run(tmp_path):
    marker = tmp_path / "ran"
    text = f"import os\nopen({str(marker)!r}, 'w')\n@T.prim_func\ndef f():\n    T.evaluate({{}})\n"
    tvmscript.parse(text.format("1"))
    with pytest.raises(ScriptError):
        tvmscript.parse(text.format(f"os.mkdir({str(marker)!r})"))
    assert not marker.exists()


@pytest.mark.parametrize("body", ["(lambda f: f(f))(lambda f: f(f))", "[0 for a in range(9999) for b in range(9999)]"])
def test_endless_evaluation_is_refused(body):
    with pytest.raises(ScriptError, match="limit"):
        tvmscript.parse(f"@T.prim_func\ndef f():\n    T.evaluate({body})")


@pytest.mark.parametrize("step", ["[a, a]", "zip(a, a)", "a + a"])
def test_a_list_cannot_double_without_end(step):
    with pytest.raises(ScriptError, match="limit"):
        tvmscript.parse("@T.prim_func\ndef f():\n    a = T.meta_var([0])\n" + f"    a = T.meta_var({step})\n" * 60)


def test_the_tables_are_current():
    assert tables.load() == tables.build(), "run `python -m tvmscript.grammar.tables`"


@pytest.mark.parametrize(
    "lines",
    [
        ["a * 2 + b", "x[0] * y + 1", "f(p) * q + r.s"],
        ["a < b <= -c", "d < 1 <= -e", "f[0] < g <= -2"],
        ["f(a, b=1)[c,]", "g(2, d=e)[3,]", "h(i, j=k)[l,]"],
        ['"a" "b"', '"c" f"{d}"', '"e" "f"'],
    ],
)
def test_rows_of_one_shape_each_get_their_own_operands(lines):
    for text in lines * 2:
        (placed,) = Places(Span(Source(text), 0, len(text))).line
        assert repr(Parser().expression(text)) == repr(placed.value)


def test_a_template_checks_what_only_some_operands_can_be():
    for text in ["f(a=1)", "f(b=1)", "f(c=1)"]:
        Parser().expression(text)
    with pytest.raises(Mistake, match="expected a name"):
        Parser().expression("f(2=1)")

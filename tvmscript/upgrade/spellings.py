"""The edits that the release table calls for: imports, members, keywords, keys, dtypes and arguments."""

from __future__ import annotations

import ast
import json
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from tvmscript.errors import Mistake
from tvmscript.grammar.targets import target_entries
from tvmscript.releases import Release
from tvmscript.upgrade.edits import Editor
from tvmscript.upgrade.trees import children, statements_in

_PACKAGE = r"(?:tvm\.script(?:\.parser|\.ir_builder)?|tvmscript)"
_DIALECTS = {"tir": "T", "tirx": "T", "relax": "R", "ir": "I"}
_KINDS = {"T.prim_func": "T", "T.macro": "T", "R.function": "R", "R.macro": "R", "I.ir_module": "I"}
_REWRITTEN = frozenset({"T.allocate", "T.LetStmt", "T.ret", "T.SizeVar", "T.buffer_decl"})


class Respeller:
    """Takes text from the release `old` to `new`. `imports` has the full dotted name behind each imported one."""

    def __init__(self, old: Release, new: Release) -> None:
        self.old, self.new = old, new
        self.imports = {"T": "tvm.script.tir", "R": "tvm.script.relax", "I": "tvm.script.ir"}
        todays = {spelling: name for name, spelling in old.spellings.items() if not name.endswith("=")}
        self._renamed = {spelling: new.spellings.get(name, name) for spelling, name in todays.items()}
        self._dtypes = {spelling: new.dtypes.get(name, name) for name, spelling in old.dtypes.items()}
        self._lost = old.had - new.had - _REWRITTEN
        # This is still read.
        self._renamed.pop("R.Object", None)

    def loses(self, feature: str) -> bool:
        return bool(getattr(self.old, feature)) and not getattr(self.new, feature)

    def member(self, node: ast.AST | None) -> str:
        """The member that `node` names, or calls, such as "T.block"; empty if there is none."""
        path: list[str] = []
        node = node.func if isinstance(node, ast.Call) else node
        while isinstance(node, ast.Attribute):
            path.insert(0, node.attr)
            node = node.value
        if not isinstance(node, ast.Name):
            return ""
        return _member_at(".".join([self.imports.get(node.id, node.id), *path]))

    def language_of(self, node: ast.AST) -> str:
        """ "T", "R" or "I" for a script or a macro."""
        kinds = [_KINDS.get(self.member(decorator)) for decorator in getattr(node, "decorator_list", ())]
        return next(filter(None, kinds), "")

    def walk(self, root: ast.AST) -> Iterator[tuple[ast.AST, ast.AST, str]]:
        """Each node in the order of the text, with its parent and the language of the script around it."""
        stack = [(root, root, "")]
        while stack:
            node, _, language = entry = stack.pop()
            yield entry
            if isinstance(node, ast.stmt):
                language = self.language_of(node) or language
            for child in reversed(children(node)):
                stack.append((child, node, language))

    def respell(self, editor: Editor) -> None:
        self._header(editor)
        for node in statements_in(editor.tree):
            if isinstance(node, ast.Import | ast.ImportFrom):
                self._import(editor, node)
        for node, parent, language in self.walk(editor.tree):
            if isinstance(node, ast.Attribute):
                self._attribute(editor, node, parent, language)
            elif isinstance(node, ast.Call):
                self._call(editor, node, parent, language)
            elif isinstance(node, ast.Constant) and isinstance(node.value, str) and language:
                self._string(editor, node, parent)

    def _header(self, editor: Editor) -> None:
        pattern = rf"^[ \t]*# from tvm\.script import ({self.old.tir_module}) as \w+[^\S\n]*$"
        text = editor.source.text
        quotes = position = 0
        for match in re.finditer(pattern, text, re.MULTILINE):
            quotes, position = quotes + text.count('"""', position, match.start()), match.start()
            if quotes % 2 == 0:
                editor.replace_range(*match.span(1), self.new.tir_module)

    def _import(self, editor: Editor, node: ast.Import | ast.ImportFrom) -> None:
        old, new = self.old.tir_module, self.new.tir_module
        module = getattr(node, "module", None)
        whole = editor.span(node)
        for match in re.finditer(rf"\b{_PACKAGE}\.({old})\b", whole.text):
            editor.replace_range(whole.start + match.start(1), whole.start + match.end(1), new)
        for alias in node.names:
            dotted = f"{module}.{alias.name}" if module else alias.name
            if alias.asname or module:
                self.imports[alias.asname or alias.name] = dotted
            if old == new or not module:
                continue
            if alias.name == old and re.fullmatch(_PACKAGE, module):
                start = editor.span(alias).start
                editor.replace_range(start, start + len(old), new if alias.asname else f"{new} as {old}")
            elif (member := self.member(ast.Name(alias.asname or alias.name))) in self._renamed:
                start, renamed = editor.span(alias).start, self._renamed[member][2:]
                editor.replace_range(start, start + len(alias.name), renamed + f" as {alias.name}" * (not alias.asname))

    def _attribute(self, editor: Editor, node: ast.Attribute, parent: ast.AST, language: str) -> None:
        member = self.member(node)
        if member in self._renamed:
            renamed = self._renamed[member]
            if renamed[: renamed.rfind(".") + 1] in self.new.lacks and renamed not in self.new.spellings:
                editor.leave(node, f"TVM {self.new.name} has no {member}")
            elif renamed != member:
                editor.rename_attribute(node, renamed[2:])
        elif member == "T.prim_func" and not (isinstance(parent, ast.Call) and parent.func is node):
            if flags := self._flags(parent):
                editor.surround(node, "", f"({flags})")
        elif member and node.attr.partition("x")[0] in self._dtypes:
            editor.rename_attribute(node, self._dtype(node.attr))
        elif node.attr == "struct_info" and language == "R" and self.loses("boxed_scalars"):
            editor.rename_attribute(node, "ty")
        elif node.attr == self.old.tir_module and re.fullmatch(
            f"{_PACKAGE}|tvm" if language else _PACKAGE, ast.unparse(node.value)
        ):
            editor.rename_attribute(node, self.new.tir_module)
        elif member in self._lost:
            editor.leave(node, f"TVM {self.new.name} has no {member}")

    def _flags(self, function: ast.AST, given: Any = ()) -> str:
        is_private = self.loses("private_by_default") and "global_symbol" not in ast.dump(function)
        flags = {"private": is_private, "s_tir": self.loses("one_language")}
        return ", ".join([f"{flag}=True" for flag, is_set in flags.items() if is_set and flag not in given])

    def _dtype(self, name: str) -> str:
        element, times, lanes = name.partition("x")
        return self._dtypes.get(element, element) + times + lanes

    def _string(self, editor: Editor, node: Any, parent: ast.AST) -> None:
        text = node.value
        is_key = isinstance(parent, ast.Dict) and node in parent.keys
        names_intrinsic = getattr(getattr(parent, "func", None), "attr", "") in ("get", "call_intrin", "Call")
        if is_key or names_intrinsic or (self.member(parent) == "T.attr" and node in parent.args[1:2]):  # type: ignore[attr-defined]
            text = self.new.key(self.old.todays_key(text))
        elif isinstance(parent, ast.Subscript) and getattr(parent.value, "id", "") == "metadata":
            text = self._renamed.get(text, text)
        elif text == "void" and self.loses("void_is_unset") and (getattr(parent, "arg", None) or "").endswith("dtype"):
            return
        elif re.fullmatch(r"\w+", text) and not isinstance(parent, ast.JoinedStr):
            text = self._dtype(text)
        if text != node.value:
            editor.replace_text(node, text)

    def _call(self, editor: Editor, call: ast.Call, parent: ast.AST, language: str) -> None:
        member = self.member(call)
        if not member and language == "R" and ast.unparse(call.func).startswith("relax."):
            member = f"R.{getattr(call.func, 'attr', '')}"
        keywords = {keyword.arg: keyword for keyword in call.keywords if keyword.arg}
        if member == "T.prim_func" and (flags := self._flags(parent, keywords)):
            editor.add_keywords(call, flags)
        elif member.startswith("R."):
            self._operator(editor, call, member, keywords)
        elif member:
            self._intrinsic(editor, call, member, keywords, parent, language)
        if self.loses("sliced_loads") and "predicate" in keywords and getattr(call.func, "attr", "").startswith("v"):
            hint = "write T.masked_load or T.masked_store"
            editor.leave(keywords["predicate"], f"TVM {self.new.name} has no `predicate` in an access", hint)
        if member and self.loses("buffer_variants"):
            for name in keywords.keys() & {"axis_separators", "input_axis_separators", "buffer_type", "is_size_var"}:
                if name == "is_size_var" or ast.unparse(keywords[name].value) in ("[]", "()", "None", "'default'"):
                    editor.remove_argument(keywords[name])
                else:
                    editor.leave(keywords[name], f"TVM {self.new.name} has no `{name}`")

    def _operator(self, editor: Editor, call: ast.Call, member: str, keywords: dict[str, ast.keyword]) -> None:
        old, new = self.old, self.new
        todays = old.todays_keywords(member)
        for name, keyword in keywords.items():
            if (renamed := new.keyword(member, todays.get(name, name))) != name and name in todays:
                editor.rename_keyword(keyword, renamed)
            if name.endswith("dtype") and getattr(keyword.value, "value", 0) == "void" and self.loses("void_is_unset"):
                editor.replace(keyword.value, "None")
        for name, value in old.defaults.get(member[2:], {}).items():
            if name not in keywords and name not in new.defaults.get(member[2:], {}):
                editor.add_keywords(call, f"{name}={value!r}")
        if member == "R.nn.pad" and self.loses("pad_operand"):
            for name, argument in zip(("pad_value", "pad_mode"), call.args[2:]):
                editor.surround(argument, f"{name}=")
        if member == "R.call_tir" and self.loses("relax_draft") and isinstance([*call.args, 0][0], ast.Constant):
            editor.rename_attribute(call.func, "call_dps_packed")  # type: ignore[arg-type]
        if member == "R.Prim" and self.loses("boxed_scalars") and (value := keywords.get("value")):
            editor.leave(value, f"TVM {new.name} has no R.Prim(value=...)", "make the size a parameter: `n: T.int64`")

    def _intrinsic(
        self, editor: Editor, call: Any, member: str, keywords: dict[str, Any], parent: ast.AST, language: str
    ) -> None:
        if member in ("T.target", "I.vdevice") and self.loses("target_strings"):
            for target in (*call.args, *[keyword.value for keyword in call.keywords]):
                if isinstance(target, ast.Constant) and isinstance(target.value, str) and " -" in target.value:
                    try:
                        editor.replace(target, _python(target_entries(target.value)))
                    except Mistake as mistake:
                        editor.leave(target, mistake.message)
        elif member.startswith("T.call_llvm") and self.loses("counted_intrinsics"):
            for count in call.args[1 if "dtype" in keywords else 2 :][:1]:
                editor.remove_argument(count)
        elif not self.loses("buffer_variants") or not isinstance(call.func, ast.Attribute):
            return
        elif member in ("T.var", "T.Var") and language == "R":
            dtype = getattr([*call.args, None, None][member == "T.Var"], "value", None)
            if isinstance(dtype, str):
                editor.replace(call, f"{editor.span(call.func.value).text}.{dtype}()")
        elif member == "T.SizeVar":
            editor.rename_attribute(call.func, "Var")


@lru_cache(maxsize=1024)
def _member_at(dotted: str) -> str:
    if match := re.fullmatch(rf"{_PACKAGE}\.(?:ir_module|(tirx?|relax|ir)\.(.+))", dotted):
        return f"{_DIALECTS[match[1]]}.{match[2]}" if match[1] else "I.ir_module"
    return ""


def _python(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join([f"{json.dumps(key)}: {_python(item)}" for key, item in value.items()]) + "}"
    return json.dumps(value) if isinstance(value, str | tuple | list) else repr(value)

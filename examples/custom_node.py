"""A statement and a dispatch token of your own, added to the printer from outside the package."""

from tvmscript import nodes as ir
from tvmscript.printer import IRDocsifier, docs, rule


@ir.node
class InHexadecimal(ir.Stmt):
    """Statements whose integers are easier to read in base 16. Equality and traversal need no more than this."""

    body: ir.Body


@rule(InHexadecimal)
def print_scope(d: IRDocsifier, scope: InHexadecimal) -> docs.Doc:
    with d.frame(scope, token="hexadecimal"):
        return docs.ScopeDoc(docs.IdDoc("hexadecimal")(), d.docs(scope.body))


@rule(ir.IntImm, token="hexadecimal")
def print_integer(d: IRDocsifier, literal: ir.IntImm) -> docs.Doc:
    return docs.IdDoc(hex(literal.value))


flags = ir.Buffer("flags", (ir.IntImm(16),), ir.INT32)
store = ir.BufferStore(flags, (ir.IntImm(10),), ir.IntImm(255))
function = ir.PrimFunc((flags,), (InHexadecimal((store,)), store))

if __name__ == "__main__":
    function.show()

"""A linear layer with a symbolic batch, followed by a hand-written kernel."""

from typing import TypeVar

from tvmscript import ir as I
from tvmscript import relax as R
from tvmscript import tirx as T

n = TypeVar("n")


@I.ir_module
class Linear:
    @T.prim_func(private=True, s_tir=True)
    def row_sums(x: T.Buffer((n, 4), "float32"), total: T.Buffer((n,), "float32")):
        for i, k in T.grid(n, 4):
            with T.sblock("sum"):
                row, column = T.axis.remap("SR", [i, k])
                with T.init():
                    total[row] = 0.0
                total[row] += x[row, column]

    @R.function
    def main(x: R.Tensor((n, 8), "float32"), weight: R.Tensor((8, 4), "float32"), bias: R.Tensor((4,), "float32")):
        with R.dataflow():
            hidden = R.nn.relu(R.matmul(x, weight) + bias)
            score = R.call_tir(Linear.row_sums, (hidden,), out_ty=R.Tensor((n,), "float32"))
            R.output(score)
        return score

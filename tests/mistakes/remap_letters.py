@T.prim_func(s_tir=True)
def main(A: T.Buffer((4, 8), "float32"), B: T.Buffer((4,), "float32")):
    for i, j in T.grid(4, 8):
        with T.sblock("sum"):
            vi, vj = T.axis.remap("S", [i, j])
            B[vi] += A[vi, vj]

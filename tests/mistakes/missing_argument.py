@T.prim_func(s_tir=True)
def main(A: T.Buffer((4, 8), "float32"), B: T.Buffer((4,), "float32")):
    B[0] = T.if_then_else(B[0] > 0, 1.0)

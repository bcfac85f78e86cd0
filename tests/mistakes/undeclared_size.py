@T.prim_func(s_tir=True)
def main(B: T.Buffer((n,), "float32")):
    B[0] = 0

@T.prim_func(s_tir=True)
def main(B: T.Buffer((4,), "flaot32")):
    B[0] = 0

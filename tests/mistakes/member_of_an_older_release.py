# --release 0.27
@T.prim_func(s_tir=True)
def main(B: T.Buffer((4,), "float32")):
    with T.block("clear"):
        B[0] = 0

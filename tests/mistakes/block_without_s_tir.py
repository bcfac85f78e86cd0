# --release 0.27
@T.prim_func
def main(B: T.Buffer((4,), "float32")):
    with T.sblock("clear"):
        B[0] = 0

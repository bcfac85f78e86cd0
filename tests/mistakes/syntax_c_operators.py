@T.prim_func(s_tir=True)
def main(A: T.Buffer((4, 8), "float32"), B: T.Buffer((4,), "float32")):
    if B[0] > 0 && B[1] > 0:
        B[0] = 1
    if !(B[2] > 0):
        B[2] = 1

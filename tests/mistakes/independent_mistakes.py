@T.prim_func(s_tir=True)
def main(A: T.Buffer((4, 8), "float32"), B: T.Buffer((4,), "float32")):
    if C[0] > 0:
        B[0] = T.epx(B[1])
    for i in range(4):
        B[i, i] = 0
    B[0] = 1 +* 2

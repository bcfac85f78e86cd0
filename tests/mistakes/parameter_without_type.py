@T.prim_func(s_tir=True)
def main(A, B: T.Buffer((4,), "float32")):
    B[0] = A[0] + C[0]

@T.primfunc
def main(A: T.Buffer((4,), "float32")):
    A[0] = 0

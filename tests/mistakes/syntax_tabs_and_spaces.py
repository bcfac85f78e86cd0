@T.prim_func(s_tir=True)
def main(B: T.Buffer((4,), "float32")):
    for i in range(4):
        B[i] = 0
	B[0] = 1

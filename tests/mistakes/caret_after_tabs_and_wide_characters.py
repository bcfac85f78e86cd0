@T.prim_func(s_tir=True)
def main(行列: T.Buffer((4,), "float32")):
	for i in range(4):
		行列[i] =	行列[i] + 未定

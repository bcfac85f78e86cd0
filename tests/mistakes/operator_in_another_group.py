@R.function
def main(x: R.Tensor((4, 8), "float32"), w: R.Tensor((16, 2), "float32")):
    y = R.relu(x)
    return R.nn.matmul(y, y)

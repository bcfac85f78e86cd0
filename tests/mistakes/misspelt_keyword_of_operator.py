@R.function
def main(x: R.Tensor((4, 8), "float32"), w: R.Tensor((16, 2), "float32")):
    return R.nn.softmax(x, axes=1)

@R.function
def main(x: R.Tensor((4, 8), "float32"), w: R.Tensor((16, 2), "float32")):
    y: R.Tensor((4, 4), "float32") = R.nn.relu(x)
    return y

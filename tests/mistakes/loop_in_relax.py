@R.function
def main(x: R.Tensor((4, 8), "float32"), w: R.Tensor((16, 2), "float32")):
    for i in range(3):
        x = R.nn.relu(x)
    return x

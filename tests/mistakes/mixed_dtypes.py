@R.function
def main(x: R.Tensor((4,), "float32"), y: R.Tensor((4,), "float16")):
    return R.add(x, y)

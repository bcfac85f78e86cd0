from tvmscript import relax as R


@R.function
def main(x: R.Tensor((1, 8), "float32"), w: R.Tensor((8, 4), "float32"), b: R.Tensor((4,), "float32")):
    lv = R.matmul(x, w)
    lv1 = R.add(lv, b)
    lv2 = R.multiply(lv1, R.const(0.5))
    lv3 = R.nn.softmax(lv2)
    return lv3

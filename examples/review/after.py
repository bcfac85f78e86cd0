from tvmscript import relax as R


@R.function
def main(x: R.Tensor((1, 8), "float32"), w: R.Tensor((8, 4), "float32"), b: R.Tensor((4,), "float32")):
    lv = R.matmul(x, w)
    lv1 = R.nn.relu(lv)
    lv2 = R.add(lv1, b)
    lv3 = R.multiply(lv2, R.const(0.5))
    lv4 = R.nn.softmax(lv3)
    return lv4

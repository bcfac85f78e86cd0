@I.ir_module
class Model:
    def main(x: R.Tensor((4,), "float32")):
        return x

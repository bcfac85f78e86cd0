@I.ir_module
class Model:
    @R.function
    def helper(x: R.Tensor((4,), "float32")):
        return x

    @R.function
    def main(x: R.Tensor((4,), "float32")):
        return helper(x)

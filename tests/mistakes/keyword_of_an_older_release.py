# --release 0.27
@R.function
def main(x: R.Tensor((4,), "float32")):
    return R.call_dps_packed("f", (x,), out_sinfo=R.Tensor((4,), "float32"))

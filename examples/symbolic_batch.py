"""A two-layer classifier that is compiled once and then takes a batch of any size."""

import numpy as np

import tvmscript
from tvmscript import ir as I
from tvmscript import relax as R

random = np.random.default_rng(0)
HIDDEN = random.normal(size=(16, 32)).astype("float32")
OUTPUT = random.normal(size=(32, 3)).astype("float32")


def dense(x, weights):
    """A Python helper; the NumPy array becomes a constant of the module."""
    return R.matmul(x, R.const(weights))


@I.ir_module
class Classifier:
    @R.function
    def main(x: R.Tensor(("batch", 16), "float32")):
        with R.dataflow():
            hidden = R.nn.relu(dense(x, HIDDEN))
            chances = R.nn.softmax(dense(hidden, OUTPUT))
            R.output(chances)
        return chances


if __name__ == "__main__":
    Classifier.show()
    classify = tvmscript.compile(Classifier)["main"]
    for batch in (1, 5):
        x = random.normal(size=(batch, 16)).astype("float32")
        chances = classify(x)
        np.testing.assert_array_equal(chances.argmax(axis=1), (np.maximum(x @ HIDDEN, 0) @ OUTPUT).argmax(axis=1))
        print(f"a batch of {batch}: classes {chances.argmax(axis=1)}")

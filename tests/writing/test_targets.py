import pytest

import tvmscript
from tvmscript.errors import ScriptError

CPU = {"kind": "llvm", "keys": ("cpu",), "tag": ""}
CUDA = {"kind": "cuda", "keys": ("cuda", "gpu"), "tag": "", "max_num_threads": 1024, "thread_warp_size": 32}
A40 = {"arch": "sm_86", "max_shared_memory_per_block": 49152, "max_threads_per_block": 1024}


def read(arguments, release="0.23"):
    text = f'@T.prim_func\ndef f():\n    T.func_attr({{"target": T.target({arguments})}})\n    T.evaluate(0)\n'
    return tvmscript.parse(text, release=release)


@pytest.mark.parametrize(
    ("arguments", "config"),
    [
        ('"llvm"', CPU),
        ('"cuda", host="llvm"', CUDA | {"host": CPU}),
        ('{"kind": "cuda", "arch": "sm_80", "max_num_threads": 64}', CUDA | {"arch": "sm_80", "max_num_threads": 64}),
        ("""'{"kind": "llvm", "device": "arm_cpu"}'""", CPU | {"device": "arm_cpu", "keys": ("arm_cpu", "cpu")}),
        ('"llvm -mcpu=486 -mattr=+a,+b"', CPU | {"mcpu": "486", "mattr": ("+a", "+b")}),
        ('"llvm --num-cores 4 -fast-math"', CPU | {"num-cores": 4, "fast-math": True}),
        ('"nvidia/nvidia-a40"', CUDA | A40 | {"registers_per_block": 65536}),
        ('"vendor/chip"', {"tag": "vendor/chip"}),
        ('{"kind": "custom", "x": 1}', {"kind": "custom", "x": 1}),
        ('{"kind": "cuda", "keys": ["gpu"], "tag": ""}', {"kind": "cuda", "keys": ("gpu",), "tag": ""}),
    ],
)
def test_a_target_is_completed_once(arguments, config):
    function = read(arguments)
    assert function.attrs["target"].config == config
    assert tvmscript.parse(function.script(), release="0.23").attrs["target"].config == config


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ('"cdua"', "did you mean `cuda`"),
        ('{"arch": "sm_80"}', 'needs a "kind"'),
        ('"llvm skylake"', "written like -mcpu=name"),
        ('"{kind"', "cannot be read"),
    ],
)
def test_a_wrong_target_is_explained(arguments, complaint):
    with pytest.raises(ScriptError, match=complaint):
        read(arguments)

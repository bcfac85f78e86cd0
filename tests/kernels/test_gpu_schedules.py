"""Kernels written for a GPU's threads give, on the CPU, what they give there."""

import numpy as np
from kernel_scripts import kernel, random


def run(body, x, shape):
    output = np.zeros(shape, "float32")
    kernel(f"X: f32{list(x.shape)}, Y: f32{list(shape)}", body)(x, output)
    return output


def test_a_tree_reduction_with_barriers():
    body = """
    block = T.launch_thread("blockIdx.x", 3)
    S = T.alloc_buffer((64,), scope="shared")
    L = T.alloc_buffer((1,), scope="local")
    t = T.launch_thread("threadIdx.x", 64)
    mine: T.let[T.float32] = X[block, t]
    L[0] = mine * 2.0
    S[t] = mine
    T.tvm_storage_sync("shared")
    for step in range(6):
        if t < T.shift_right(32, step):
            S[t] = S[t] + S[t + T.shift_right(32, step)]
        T.tvm_storage_sync("shared")
    Y[block, t] = S[0] + L[0] - mine
    """
    x = random(3, 64)
    np.testing.assert_allclose(run(body, x, (3, 64)), x.sum(1, keepdims=True) + x, atol=1e-5)


def test_shared_memory_is_filled_before_it_is_read_even_without_a_barrier():
    body = """
    for y in T.thread_binding(8, thread="threadIdx.y"):
        for x in T.thread_binding(8, thread="threadIdx.x"):
            S = T.alloc_buffer((8, 8), scope="shared")
            total = T.alloc_buffer((1,), scope="local")
            total[0] = 0.0
            for tile in range(2):
                for x2 in T.thread_binding(8, thread="threadIdx.x"):
                    S[y, x2] = X[tile, y, x2]
                total[0] = total[0] + S[x, y]
            Y[y, x] = total[0]
    """
    x = random(2, 8, 8)
    np.testing.assert_array_equal(run(body, x, (8, 8)), x.sum(0).T)


def test_all_reduce_over_one_of_two_axes():
    body = """
    y = T.launch_thread("threadIdx.y", 4)
    x = T.launch_thread("threadIdx.x", 32)
    R = T.alloc_buffer((1,), scope="local")
    with T.attr(T.comm_reducer(lambda a, b: a + b, [T.float32(0)]), "reduce_scope", 0):
        T.tvm_thread_allreduce(T.uint32(1), X[y, x], x < 30, R[0], x)
    Y[y, x] = R[0] + X[y, x]
    """
    x = random(4, 32)
    np.testing.assert_allclose(run(body, x, (4, 32)), x[:, :30].sum(1, keepdims=True) + x, atol=1e-5)


def test_warp_shuffles():
    body = """
    t = T.launch_thread("threadIdx.x", 64)
    V = T.alloc_buffer((1,), scope="local")
    V[0] = X[t]
    for step in range(5):
        V[0] = V[0] + T.tvm_warp_shuffle_down(T.tvm_warp_activemask(), V[0], T.shift_right(16, step), 32, 32)
    Y[t] = T.tvm_warp_shuffle(T.tvm_warp_activemask(), V[0], 0, 32, 32)
    """
    x = random(64)
    np.testing.assert_allclose(run(body, x, (64,)), x.reshape(2, 32).sum(1).repeat(32), atol=1e-5)


def test_a_reduction_bound_to_threads():
    body = """
    S = T.sblock_alloc_buffer((5,), scope="shared")
    for i in T.thread_binding(5, thread="blockIdx.x"):
        for t in T.thread_binding(16, thread="threadIdx.x"):
            for r in T.thread_binding(16, thread="threadIdx.x"):
                for k in range(3):
                    with T.sblock("sum"):
                        T.where(k * 16 + r < 40)
                        vi = T.axis.spatial(5, i)
                        vk = T.axis.reduce(40, k * 16 + r)
                        with T.init():
                            S[vi] = 0.0
                        S[vi] = S[vi] + X[vi, vk]
            Y[i, t] = X[i, t] - S[i]
    """
    x = random(5, 40)
    np.testing.assert_allclose(run(body, x, (5, 16)), x[:, :16] - x.sum(1, keepdims=True), atol=1e-5)


def test_a_barrier_inside_a_condition():
    body = """
    block = T.launch_thread("blockIdx.x", 2)
    S = T.alloc_buffer((8,), scope="shared")
    t = T.launch_thread("threadIdx.x", 8)
    if block == 1:
        S[t] = X[t]
        T.tvm_storage_sync("shared")
        Y[block, t] = S[7 - t]
    else:
        Y[block, t] = X[t]
    """
    x = random(8)
    np.testing.assert_array_equal(run(body, x, (2, 8)), [x, x[::-1]])

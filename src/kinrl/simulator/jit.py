"""How the simulator's updates are compiled."""

import math
import os
from collections.abc import Callable
from typing import Any

# Each process that helps with a fit would otherwise claim three quarters of a GPU's memory.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
# Handing each small update to another thread costs a fifth of its time.
os.environ.setdefault("JAX_CPU_ENABLE_ASYNC_DISPATCH", "false")

import jax
import numpy as np

from kinrl.arrays import Floats
from kinrl.simulator.network import Weights

Layout = tuple[tuple[str, tuple[int, ...]], ...]
"""The name and shape of each array of weights."""

_OPTIONS = {
    # Arrays are so small that threads gain nothing, and Eigen's and YNNPACK's sums depend on the number of cores.
    "xla_cpu_multi_thread_eigen": False,
    "xla_cpu_experimental_ynn_fusion_type": "",
    # More optimising takes longer than it saves.
    "xla_backend_optimization_level": 1,
    # A GPU otherwise sums in any order, and picks its kernels by timing them, so one seed would give many policies.
    "xla_gpu_deterministic_ops": True,
    "xla_gpu_autotune_level": 0,
}


def compiled(function: Callable[..., Any], **options: Any) -> Any:
    return jax.jit(function, compiler_options=_OPTIONS, **options)


def flattened(weights: Weights) -> tuple[Floats, Layout]:
    """As one vector, so that an optimiser's step is compiled once and not for each array."""
    layout = tuple((name, each.shape) for name, each in weights.items())
    return np.concatenate([each.ravel() for each in weights.values()]), layout


def unflattened(vector: Any, layout: Layout, arrays: Any = np) -> Weights:
    pieces = arrays.split(vector, np.cumsum([math.prod(shape) for _, shape in layout])[:-1])
    return {name: piece.reshape(shape) for (name, shape), piece in zip(layout, pieces, strict=True)}


def moments_for(optimiser: Any, weights: Any) -> Any:
    """Adam's first state, which is all zeros. JAX would compile a program to make each array of them."""
    return jax.tree.map(lambda each: np.zeros(each.shape, each.dtype), jax.eval_shape(optimiser.init, weights))

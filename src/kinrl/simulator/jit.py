"""How the simulator's updates are compiled."""

import os
from collections.abc import Callable
from typing import Any

# Each process that helps with a fit would otherwise claim three quarters of a GPU's memory.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
# Handing each small update to another thread costs a fifth of its time.
os.environ.setdefault("JAX_CPU_ENABLE_ASYNC_DISPATCH", "false")

import jax
import numpy as np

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


def moments_for(optimiser: Any, weights: Any) -> Any:
    """Adam's first state, which is all zeros. JAX would compile a program to make each array of them."""
    return jax.tree.map(lambda each: np.zeros(each.shape, each.dtype), jax.eval_shape(optimiser.init, weights))

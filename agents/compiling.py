"""XLA's options. On a CPU, compiling is a large part of a run."""

import importlib.util
from typing import Any

import jax

# For what runs once, or seldom.
ONCE: dict[str, Any] = {}
# For gradient steps.
UPDATES: dict[str, Any] = {}

# A GPU's code needs the full optimizer. Asking JAX whether there is one would take its memory.
if not importlib.util.find_spec("jax_plugins"):
    ONCE["xla_backend_optimization_level"] = 0
    # Matrix products call a library, so optimizing the rest any harder only doubles the wait.
    UPDATES["xla_backend_optimization_level"] = 1
# XLA's older CPU runtime does updates a third faster. JAX 0.7 removed it, and its programs can
# crash when they are loaded from JAX's compilation cache.
if jax.__version_info__ < (0, 7) and not jax.config.values["jax_compilation_cache_dir"]:
    UPDATES |= {"xla_cpu_use_thunk_runtime": False, "xla_cpu_prefer_vector_width": 512}

"""Which instructions the 8-bit products use on this CPU."""

from numba import config
from numba.core.codegen import get_host_cpu_features
from numpy._core._multiarray_umath import __cpu_features__

# The CPU as numba compiles for it, which its environment variables can narrow.
_GIVEN = config.CPU_FEATURES  # type: ignore[attr-defined]
FEATURES = str(get_host_cpu_features() if _GIVEN is None else _GIVEN).split(",")

_PATHS = {
    "AVX-512 VNNI": "+avx512vnni" in FEATURES,
    "AVX-VNNI": "+avxvnni" in FEATURES,
    "AVX2": "+avx2" in FEATURES,
    "sdot": __cpu_features__.get("ASIMDDP", False),  # LLVM does not look for it on every system
    "portable": True,
}
PATH = next(name for name, is_there in _PATHS.items() if is_there)

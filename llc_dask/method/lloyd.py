"""dask-ml's k-means. It takes a second to import, so only what learns words imports this."""

from importlib import import_module

from numba.extending import is_jitted

from ..kernels.machine.jit import kept_on_disk

_module = import_module("dask_ml.cluster.k_means")
# Unlike the KMeans class, the function leaves the final labels and inertia uncomputed, which saves
# a pass.
lloyd = _module.k_means

for _function in filter(is_jitted, vars(_module).values()):
    kept_on_disk(_function)  # or every process would compile it, for half a second

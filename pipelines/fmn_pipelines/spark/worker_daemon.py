"""The process that forks Python workers in local mode. It imports their libraries once for all."""

import gc
import sys
from importlib import import_module

_PRELOADED_MODULES = ("pyspark.worker", "pandas", "fmn_pipelines.transforms.cleaning")

if __name__ == "__main__":
    # Spark prepends source archives of PySpark and Py4J. They have no bytecode, so every import
    # would compile. If the archives are a part of an installed PySpark, that is used instead.
    installed_prefixes = tuple(f"{path}/pyspark/" for path in sys.path if path)
    sys.path.sort(key=lambda path: path.startswith(installed_prefixes))
    # On macOS, the system libraries that NumPy loads are not safe to use after a fork.
    for name in _PRELOADED_MODULES if sys.platform == "linux" else ():
        import_module(name)
    gc.freeze()  # a worker collects garbage after every task
    import_module("pyspark.daemon").manager()

"""Haze removal with JAX and Flax.

`__init__.pyi` lists the public names. Each is imported on first use, so importing jaxhaze starts no backend.
"""

import lazy_loader

__version__ = "0.10.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

"""Training of the network and the ranker, with PyTorch."""

import os

# torch's idle threads spin by default. While another program holds a core, that makes each step
# many times slower. OpenMP reads this when torch is imported.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")

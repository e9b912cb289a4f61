"""From descriptors to codes: whitening, the search for neighbours, and the solvers."""

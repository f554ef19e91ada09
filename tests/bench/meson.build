shared_module('bench', 'bench.c', dependencies: kernels_dep)

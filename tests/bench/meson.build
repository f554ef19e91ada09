shared_module('bench', 'bench.c', dependencies: kernels_dep)

executable('step', 'step.c', '../gpu/real_size.c', include_directories: '../gpu', dependencies: engine_test_dep)

executable('live', 'live.c', dependencies: gst_dep)
executable('stop', 'stop.c', dependencies: gst_dep)

spy_dep = declare_dependency(
  link_whole: static_library('spy', 'spy.c', 'fine_blocks.c', dependencies: engine_internal_dep),
  compile_args: '-DDEMO="@0@"'.format(meson.project_source_root() / 'engine' / 'demo' / 'model'),
  link_args: '-Wl,--wrap=cpu_open,--wrap=radial_skips_any,--wrap=radial_mask',
  dependencies: engine_internal_dep,
)

compare = executable('compare', 'compare.c', '../demo/measure.c', dependencies: spy_dep)
test('demo-400-fast', compare, args: 'fast', suite: 'long', timeout: 3600)

approximations_test = executable('test-approximations', 'test_approximations.c',
  link_with: mage_support,
  dependencies: [spy_dep, h3_test_dep, cosmos25_test_dep],
)
test('approximations', approximations_test, env: test_env, protocol: 'tap', suite: 'engine', timeout: 600)
test('approximations-all', approximations_test, args: ['-m', 'slow'], env: test_env, protocol: 'tap', suite: 'long', timeout: 3600)

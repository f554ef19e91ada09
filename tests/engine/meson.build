engine_test_support = static_library('engine-support', 'parity.c', 'sources.c', 'support.c',
  dependencies: engine_internal_dep,
)
engine_test_dep = declare_dependency(
  link_with: engine_test_support,
  include_directories: '.',
  dependencies: [engine_internal_dep, selection_dep],
)

clips_support = static_library('clips-support', 'clips.c', dependencies: engine_test_dep)

engine_tests = {}
foreach name : [
  'actions', 'cosmos3', 'cosmos3_inputs', 'demo_inputs', 'files', 'inputs', 'jobs', 'long_clips', 'outputs', 'requests',
  'sampling',
]
  engine_tests += {name: executable('test-' + name, f'test_@name@.c', link_with: clips_support, dependencies: engine_test_dep)}
  test('engine-' + name, engine_tests[name], env: test_env, protocol: 'tap', suite: 'engine', timeout: 600)
endforeach

test('exported-symbols', find_program('sh'),
  args: ['-c', '"$1" "$2" "$3" | diff -u "$4" -', 'sh', files('symbols'), libnvfp4, gst_plugin, files('symbols.txt')],
  suite: 'engine',
)

test('nvfp4-check', nvfp4_command, args: ['check', '--device=cpu', '--no-timings'], suite: 'engine', timeout: 600)

h3_test_dep = declare_dependency(
  link_with: [
    static_library('h3-support', 'published.c', 'tiny.c', include_directories: '../checkpoint', dependencies: engine_test_dep),
    checkpoint_writer,
  ],
  include_directories: ['.', '../checkpoint'],
  dependencies: engine_test_dep,
)

h3_requests = static_library('h3-requests', 'requests.c', dependencies: h3_test_dep)

h3_tests = {}
foreach name : ['files', 'jobs', 'lora', 'parity']
  h3_tests += {name: executable('h3-' + name, f'test_@name@.c', link_with: h3_requests, dependencies: h3_test_dep)}
  test('h3-' + name, h3_tests[name], env: test_env, protocol: 'tap', suite: 'engine', timeout: 600)
endforeach
foreach name : ['files', 'parity']
  test(f'h3-@name@-all', h3_tests[name], args: ['-m', 'slow'], env: test_env, protocol: 'tap', suite: 'long', timeout: 3600)
endforeach

executable('write-h3', 'write_published.c', dependencies: h3_test_dep, build_by_default: false)

layouts_test = executable('test-layouts', 'test_layouts.c', dependencies: engine_test_dep)
test('layouts', layouts_test, env: test_env, protocol: 'tap', suite: 'engine', timeout: 600)

test('control-filters', executable('test-filters', 'test_filters.c', dependencies: engine_internal_dep),
  env: test_env,
  protocol: 'tap',
  suite: 'control',
  timeout: 600,
)

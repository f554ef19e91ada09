test('inspect',
  executable('test-inspect', 'test_inspect.c', c_args: '-DCOMMAND="@0@"'.format(nvfp4_command.full_path()), dependencies: engine_test_dep),
  depends: nvfp4_command,
  env: test_env,
  protocol: 'tap',
  suite: 'engine',
  timeout: 600,
)

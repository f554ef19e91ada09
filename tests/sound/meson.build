sound_test = executable('test-sound', 'test_sound.c', dependencies: engine_test_dep)
test('sound', sound_test, env: test_env, protocol: 'tap', suite: 'engine', timeout: 600)

executable('decode-sound', 'decode.c', dependencies: engine_test_dep)

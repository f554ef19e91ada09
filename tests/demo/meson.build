score_deps = [gst_dep, gst_video_dep, cc.find_library('m')]
score = executable('score', 'score.c', 'measure.c', dependencies: score_deps)
demo_test = {'env': test_env, 'depends': [gst_plugin, demo_link], 'timeout': 3600}

test('demo-measure', executable('test-measure', 'test_measure.c', 'measure.c', dependencies: [score_deps, selection_dep]),
  protocol: 'tap',
  suite: 'demo',
)

foreach precision : ['exact', 'auto']
  setting = '--set=precision=' + precision
  test(f'demo-400-@precision@', score, args: setting, suite: 'long', kwargs: demo_test)
  # A sanitizer makes each clip several times slower, and the engine's own tests cover the same code.
  if get_option('b_sanitize') == 'none'
    test(f'demo-@precision@', score, args: [setting, '--prompts=7', '--seed=1'], suite: 'demo', kwargs: demo_test)
  endif
endforeach

if get_option('b_sanitize') == 'none'
  test('demo-launch', find_program('launch'), args: score, suite: 'demo', kwargs: demo_test)
endif

still = executable('still', '../../pipelines/still.c', dependencies: nvfp4_dep)
test('demo-still', find_program('sh'),
  args: ['-c', '[ "$("$1" "a blue square" | wc -c)" -eq $((15 + 128 * 128 * 3)) ]', 'sh', still],
  suite: 'demo',
  kwargs: demo_test,
)

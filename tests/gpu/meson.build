subdir('emulator')
subdir('kernels')
subdir('stand_in')

emulated_args = ['-DEMULATED_MODULE="@0@"'.format(emulated_gpu.full_path()), '-DHAS_CUDNN=@0@'.format(has_cudnn.to_int())]
emulated_test_dep = declare_dependency(
  link_with: [
    static_library('emulated-support', 'emulated.c', 'real_size.c', c_args: emulated_args, dependencies: engine_test_dep),
    emulated_gpu,
  ],
  compile_args: emulated_args,
  dependencies: [engine_test_dep, cuda_headers_dep],
)
quick = {'protocol': 'tap', 'suite': 'gpu', 'timeout': 600}
long = {'protocol': 'tap', 'suite': 'long', 'timeout': 3600}

# The quick suite takes a part of each program, since an emulated job costs seconds under the sanitizers.
quick_parts = {
  'faults': [
    '-p', '/absences', '-p', '/bad_starts', '-p', '/fallbacks/0', '-p', '/failures/0', '-p', '/failures/6',
    '-p', '/loss/during-a-trial', '-p', '/self-check', has_cudnn ? ['-p', '/fallbacks/3'] : [],
  ],
  'memory': ['-s', '/threads'],
  'operations': [
    '-s', '/cases/fallbacks', '-s', '/many-heads/fallback', '-s', '/many-heads/library', '-s', '/bounded/plans',
  ],
}
foreach name, part : quick_parts
  program = executable('test-' + name, f'test_@name@.c', dependencies: emulated_test_dep)
  # GLib prints a TAP plan for each -p, and meson takes only one.
  test('cuda-' + name, program, args: part, env: test_env, kwargs: quick + {'protocol': 'exitcode'})
  test(f'cuda-@name@-all', program, env: test_env, kwargs: long)
  if name == 'faults'
    test('cuda-faults-anywhere', program, args: ['-m', 'thorough', '-p', '/anywhere'], env: test_env, kwargs: long)
  endif
endforeach

test('cuda-precision', executable('test-precision', 'test_precision.c', dependencies: emulated_test_dep),
  env: test_env, kwargs: quick,
)

test('cuda-h3-card', executable('test-h3-card', 'test_h3_card.c', dependencies: [emulated_test_dep, h3_test_dep]),
  env: test_env, kwargs: quick,
)

stub_driver = toolkit / 'lib64' / 'stubs' / 'libcuda.so'
if has_cudnn and import('fs').exists(stub_driver)
  program = executable('test-cudnn', 'test_cudnn.c',
    c_args: '-DSTUB_DRIVER="@0@"'.format(stub_driver),
    dependencies: emulated_test_dep,
  )
  # cuDNN keeps its caches to the end.
  cudnn_env = environment({'ASAN_OPTIONS': 'detect_leaks=0'})
  cudnn_env.append('LD_LIBRARY_PATH', toolkit_libraries)
  test('cuda-cudnn', program, env: cudnn_env, kwargs: quick)
  test('cuda-cudnn-every-target', program, args: ['-m', 'thorough'], env: cudnn_env, kwargs: long)
endif

# The engine's own tests, with the emulated GPU as their device.
foreach gpu, settings : {'blackwell': '', 'hopper': '', 'ampere': 'cudnn-attention,cudnn-conv'}
  on_gpu = {
    'env': {
      'NVFP4_CUDA_MODULE': emulated_gpu.full_path(),
      'NVFP4_EMULATED_GPU': gpu,
      'NVFP4_CUDA_DISABLE': settings,
      'NVFP4_TEST_DEVICE': 'cuda',
      'XDG_CACHE_HOME': meson.current_build_dir() / 'cache',
      'G_DEBUG': 'fatal-warnings',
    },
    'depends': emulated_gpu,
  }
  test('cuda-parity-' + gpu, engine_tests['cosmos3'], kwargs: on_gpu + long)
  test('cuda-cosmos25-' + gpu, cosmos25_tests['predict_parity'], kwargs: on_gpu + long)
  if gpu == 'blackwell'
    test('cuda-cosmos25-transfer', cosmos25_tests['transfer_parity'], kwargs: on_gpu + long)
    test('cuda-cosmos25-transfer-jobs', cosmos25_tests['transfer'], kwargs: on_gpu + long)
    test('cuda-cosmos25-plan', cosmos25_tests['predict'], args: ['-p', '/real/plan'], kwargs: on_gpu + long)
    test('cuda-parity', engine_tests['cosmos3'], args: ['-p', '/distilled-video'], kwargs: on_gpu + quick)
    test('cuda-inputs', engine_tests['cosmos3_inputs'], args: ['-p', '/encoder/nano'], kwargs: on_gpu + quick)
    test('cuda-inputs-all', engine_tests['cosmos3_inputs'], kwargs: on_gpu + long)
    test('cuda-depth', depth_test, kwargs: on_gpu + long)
    test('cuda-sound', sound_test, args: ['-p', '/parity/surround'], kwargs: on_gpu + quick)
    test('cuda-h3-codecs', h3_codecs_test, args: ['-r', '/parity'], kwargs: on_gpu + long + {'protocol': 'exitcode'})
    test('cuda-h3', h3_tests['parity'], args: ['-m', 'slow'], kwargs: on_gpu + long)
    test('cuda-lora', lora_test, args: ['-r', '/layers', '-r', '/clip/cosmos3', '-r', '/jobs/streamed'],
      kwargs: on_gpu + long + {'protocol': 'exitcode'},
    )
    test('cuda-mage', mage_tests['parity'], kwargs: on_gpu + long)
    test('cuda-mage-jobs', mage_tests['jobs'], kwargs: on_gpu + long)
    test('cuda-sound-all', sound_test, kwargs: on_gpu + long)
    test('cuda-text', text_tests['models'], kwargs: on_gpu + long)
    test('cuda-prompt-guard', text_tests['prompt_guard'], args: ['-p', '/judges'], kwargs: on_gpu + long)
    test('cuda-layouts', layouts_test, args: ['-p', '/settled/comfy', '-p', '/settled/fp8-tiles-state'],
      kwargs: on_gpu + quick + {'protocol': 'exitcode'},
    )
    foreach name, program : guard_tests
      test('cuda-guard-' + name, program, kwargs: on_gpu + long)
    endforeach
    test('cuda-jobs', engine_tests['jobs'], args: ['-s', '/thread-counts'], kwargs: on_gpu + long)
  endif
endforeach

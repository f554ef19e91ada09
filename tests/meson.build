test_env = environment({
  'GST_PLUGIN_PATH': meson.project_build_root() / 'gst',
  'GST_REGISTRY': meson.current_build_dir() / 'registry.bin',
  'G_DEBUG': 'fatal-warnings',
  'HF_ENDPOINT': 'http://hub.invalid',
  'HF_HUB_OFFLINE': '1',
  'NVFP4_MODEL': '',
})

subdir('selection')
subdir('kernels')
subdir('tokenizer')
subdir('engine')
subdir('text')
subdir('checkpoint')
subdir('h3_codecs')
subdir('h3')
subdir('mage')
subdir('layouts')
subdir('inspect')
subdir('convert')
subdir('sound')
subdir('depth')
subdir('cosmos25')
subdir('lora')
subdir('element')
subdir('hub')
subdir('guard')
subdir('soak')
if has_cuda
  subdir('gpu')
endif
subdir('bench')
subdir('demo')
subdir('approximations')
subdir('control')
subdir('install')
subdir('manual')

cuda_option = get_option('cuda')
nvcc = find_program('nvcc', '/usr/local/cuda/bin/nvcc', required: cuda_option)
has_cuda = false
if not nvcc.found()
  subdir_done()
endif

# The toolkit is wherever this nvcc says that it is, so that the headers and the libraries match it.
nvcc_release = run_command(nvcc, '--version', check: true).stdout().split('release ')[1].split(',')[0]
nvcc_settings = run_command(nvcc, '--dryrun', '-E', '-x', 'cu', '/dev/null', check: false).stderr()
toolkit = nvcc_settings.contains('#$ TOP=') ? nvcc_settings.split('#$ TOP=')[1].split('\n')[0] : '/usr'
toolkit_libraries = [toolkit / 'lib64', toolkit / 'lib']

cuda_headers_dep = declare_dependency(compile_args: toolkit == '/usr' ? [] : ['-isystem', toolkit / 'include'])
cudart = cc.find_library('cudart_static', dirs: toolkit_libraries, static: true, required: false)
cublaslt = cc.find_library('cublasLt', dirs: toolkit_libraries, required: false)
has_cuda = cuda_option.require(
  nvcc_release.version_compare('>= 13.0') and cudart.found() and cublaslt.found() and
  cc.has_header('cublasLt.h', dependencies: cuda_headers_dep),
  error_message: f'the CUDA back end needs CUDA 13 or later with cuBLAS, and @toolkit@ has CUDA @nvcc_release@',
).allowed()
if not has_cuda
  subdir_done()
endif

cuda_libraries = [cudart, cublaslt, cc.find_library('rt'), dependency('dl')]
has_cudnn = cc.has_header_symbol('cudnn.h', 'CUDNN_ATTR_OPERATION_SDPA_FWD_QDESC', dependencies: cuda_headers_dep)

cuda_host = static_library('cuda_host',
  'attention.c',
  'backend.c',
  'choice.c',
  'conv.c',
  'fault.c',
  'gpu.c',
  'linear.c',
  'matmul.c',
  'spot_check.c',
  'transfer.c',
  'visit.c',
  has_cudnn ? ['dnn_graph.c', 'dnn_library.c', 'dnn_operations.c'] : 'dnn_absent.c',
  dependencies: cuda_headers_dep,
  kwargs: kernels_args,
)

nvcc_args = [
  '-std=c++17', '-O3', '-I' + meson.current_source_dir() / '..',
  '-Xcompiler=-fPIC,-fvisibility=hidden,-fno-exceptions,-fno-threadsafe-statics',
  '-Xptxas=--warn-on-spills',
]
if get_option('werror')
  nvcc_args += ['--Werror=all-warnings', '-Xptxas=--warning-as-error']
endif
foreach target : get_option('gpu_targets')
  nvcc_args += f'-gencode=arch=compute_@target@,code=sm_@target@'
endforeach
# The driver compiles this for GPUs that no target covers.
if '80' in get_option('gpu_targets')
  nvcc_args += '-gencode=arch=compute_80,code=compute_80'
endif

# Meson's own CUDA language does not rebuild when a header changes.
subdir('kernels')
cuda_kernel_objects = []
foreach source : cuda_kernel_sources
  cuda_kernel_objects += custom_target(
    input: source,
    output: '@PLAINNAME@.o',
    depfile: '@PLAINNAME@.d',
    command: [nvcc, nvcc_args, '-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@'],
  )
endforeach

# Everything that this project knows about what works with what. Every value is read as text.

defaults:
  cuda: 12.9
  cudnn: 9.26
  compute_capabilities: [12.0]
  python: 3.11

# cuda, cudnn: the oldest release with code for that GPU.
# cudnn_dropped: the first cuDNN without it.
# assembled: the official wheels lack its machine code, so retargeting adds it.
capabilities:
  7.0: {cudnn_dropped: 9.11}
  7.5: {}
  8.0: {}
  8.6: {}
  8.9: {}
  9.0: {assembled: true}
  10.0: {assembled: true, cuda: 12.8, cudnn: 9.7}
  10.3: {assembled: true, cuda: 12.9, cudnn: 9.7}
  12.0: {assembled: true, cuda: 12.8, cudnn: 9.7}

refused_capabilities:
  6.0: Pascal's machine code is removed to make room; use the official wheel on that card
  6.1: Pascal's machine code is removed to make room; use the official wheel on that card
  12.1: GB10 exists only on aarch64, and these wheels are for x86_64

# The names that each major release of CUDA has on PyPI and on disk.
# libraries: each comes after those that it needs. Without one that is `required`, TensorFlow lists
# no GPU. A `dependency` serves those, and an `optional` one is opened only when it is used.
# layer: the layer of an image that holds it, of about a gigabyte. The others share a last one.
# same_files: its package for another major release overwrites it.
# tools: what XLA runs and reads, under `tools_folder` in the package `tools_package`.
# nvfatbin: what retargeting needs besides ptxas.
toolkits:
  12: &cuda_12
    major: 12
    libraries:
      cuda-runtime: {package: nvidia-cuda-runtime-cu12, file: libcudart.so.12, use: required}
      nvjitlink: {package: nvidia-nvjitlink-cu12, file: libnvJitLink.so.12, use: dependency}
      cublaslt: {package: nvidia-cublas-cu12, file: libcublasLt.so.12, use: dependency, layer: blas}
      cublas: {package: nvidia-cublas-cu12, file: libcublas.so.12, use: required, layer: blas}
      cusparse: {package: nvidia-cusparse-cu12, file: libcusparse.so.12, use: required, layer: math}
      cusolver: {package: nvidia-cusolver-cu12, file: libcusolver.so.11, use: required, layer: math}
      cufft: {package: nvidia-cufft-cu12, file: libcufft.so.11, use: required, layer: math}
      curand: {package: nvidia-curand-cu12, file: libcurand.so.10, use: optional, layer: math}
      cudnn:
        {package: nvidia-cudnn-cu12, file: libcudnn.so.9, use: required, layer: dnn, same_files: true}
      cupti: {package: nvidia-cuda-cupti-cu12, file: libcupti.so.12, use: optional}
      nccl: {package: nvidia-nccl-cu12, file: libnccl.so.2, use: optional, same_files: true}
      nvshmem:
        {package: nvidia-nvshmem-cu12, file: libnvshmem_host.so.3, use: optional, same_files: true}
      cuda-nvrtc: {package: nvidia-cuda-nvrtc-cu12, file: libnvrtc.so.12, use: optional}
    tools_package: nvidia-cuda-nvcc-cu12
    tools_folder: cuda_nvcc
    tools: {ptxas: bin/ptxas, libdevice: nvvm/libdevice/libdevice.10.bc}
    nvfatbin: {package: nvidia-nvfatbin-cu12, file: libnvfatbin.so.12, use: optional}

# Each is a method of the start-up code, with the functions under tensorflow.python that it wraps.
hooks:
  list_devices: ["pywrap_tfe:TF_ListPhysicalDevices"]
  make_devices:
    - pywrap_tfe:TFE_NewContext
    - client.device_lib:list_local_devices
    - training.server_lib:Server.__init__
  make_session: ["client.session:BaseSession.__init__"]
  run_session: ["client.session:BaseSession._call_tf_sessionrun"]
  call_function: ["eager.polymorphic_function.atomic_function:AtomicFunction.call_flat"]
  load_library: ["client.pywrap_tf_session:TF_LoadLibrary"]
  choose_reduction:
    - distribute.mirrored_strategy:MirroredExtended._make_collective_ops_with_fallbacks

# cudnn: the oldest that the release loads. packages: what it needs besides the CUDA toolkit.
# broken: capabilities on which it fails, whatever its kernels hold.
# ptx_locked_to: the only GPU for which the official wheel's generated PTX compiles.
#
# A profile is what the start-up code, the self-test, doctor, fix and rendering know of a release.
# A wheel is not made unless each of its hooks and flags applies.
# tuning_flag, tuning_files: the flag by which XLA keeps its tuning, and the files that it writes.
# executables_as_text: it reads a cached executable as text first, and logs an error for binary.
# reads_xla_flags_early: as it makes its devices. Others wait until they first compile.
# takes_ptxas_from_path: for some kernels, whatever its flags say.
# nccl_fails_on: major capabilities on which the NCCL that is linked into it cannot run. Before
# 2.26.2, NCCL asks for more shared memory than 12.x allows (NVIDIA/nccl#1637).
# triton_fails_on: those on which XLA aborts if it gives Triton a product of float16 matrices.
tensorflow:
  2.18.0: &tensorflow_2_18
    python: [3.10, 3.11, 3.12]
    cudnn: 9.3.0.75
    packages: {nvidia-nccl-cu12: 2.27.7}
    ptx_locked_to: 9.0
    profile:
      toolkit: *cuda_12
      hooks: [list_devices, make_devices, make_session, run_session, call_function, choose_reduction]
      tuning_flag: xla_gpu_per_fusion_autotune_cache_dir
      tuning_files: "*.textproto"
      executables_as_text: true
      takes_ptxas_from_path: true
      nccl_fails_on: [12]
      triton_fails_on: [10, 12]
  2.18.1: *tensorflow_2_18
  2.19.0: &tensorflow_2_19
    python: [3.10, 3.11, 3.12]
    cudnn: 9.3.0.75
    packages: {nvidia-nccl-cu12: 2.27.7}
    ptx_locked_to: 9.0
    profile:
      toolkit: *cuda_12
      hooks: [list_devices, make_devices, make_session, run_session, call_function, choose_reduction]
      tuning_flag: xla_gpu_per_fusion_autotune_cache_dir
      tuning_files: "*.textproto"
      executables_as_text: true
      takes_ptxas_from_path: true
      nccl_fails_on: [12]
  2.19.1: *tensorflow_2_19
  2.20.0:
    python: [3.10, 3.11, 3.12, 3.13]
    cudnn: 9.3.0.75
    packages: {nvidia-nccl-cu12: 2.27.7}
    ptx_locked_to: 9.0
    profile:
      toolkit: *cuda_12
      hooks: [list_devices, make_devices, make_session, run_session, call_function, load_library,
              choose_reduction]
      tuning_flag: xla_gpu_per_fusion_autotune_cache_dir
      tuning_files: "*.textproto"
      executables_as_text: true
      nccl_fails_on: [12]
  2.21.0:
    python: [3.10, 3.11, 3.12, 3.13]
    cudnn: 9.3.0.75
    packages: {nvidia-nccl-cu12: 2.27.7}
    profile:
      toolkit: *cuda_12
      hooks: [list_devices, make_devices, make_session, run_session, call_function, load_library]
      # This release ignores the flag that the others have.
      tuning_flag: xla_gpu_experimental_autotuner_cache_dir
      tuning_files: "*.textproto"
      executables_as_text: true
      reads_xla_flags_early: true
  2.22.1:
    python: [3.10, 3.11, 3.12, 3.13, 3.14]
    cudnn: 9.10.2.21
    packages: {nvidia-nccl-cu12: 2.30.7, nvidia-nvshmem-cu12: 3.4.5}
    broken:
      10.0: its XLA aborts in LLVM
      10.3: its XLA aborts in LLVM
    profile:
      toolkit: *cuda_12
      hooks: [list_devices, make_devices, make_session, run_session, call_function]
      tuning_flag: xla_gpu_per_fusion_autotune_cache_dir
      tuning_files: "*/*.pb"

# Limits that the official wheels lack. A retargeted wheel declares them, so pip keeps to them.
missing_requirements:
  # Importing TensorFlow sets an attribute on numpy.issubdtype, which 2.6 made a built-in.
  - numpy<2.6

# Releases that a lock passes over, unless a row names that package or cannot do without them.
avoided_releases:
  # keras-hub 0.32 cannot be imported with it.
  - keras!=3.16.0

# Packages that TensorFlow depends on, each with a nightly build that has the same files.
nightly_twins: {keras: keras-nightly, tensorboard: tb-nightly}

# The sizes of the large wheels in the default row, from which `fix` estimates its download.
download_megabytes:
  tensorflow: 572
  nvidia-cublas-cu12: 581
  nvidia-cuda-cupti-cu12: 11
  nvidia-cuda-nvcc-cu12: 41
  nvidia-cuda-nvrtc-cu12: 90
  nvidia-cudnn-cu12: 770
  nvidia-cufft-cu12: 201
  nvidia-curand-cu12: 68
  nvidia-cusolver-cu12: 338
  nvidia-cusparse-cu12: 366
  nvidia-nccl-cu12: 323
  nvidia-nvjitlink-cu12: 40
  nvidia-nvshmem-cu12: 139

too_old_tensorflow: >-
  2.17 and older need cuDNN 8, which has no code for Blackwell, and the kernels that 2.17 generates
  at run time are locked to Hopper. Keras 2 code runs on 2.18 with the package tf-keras

# Series of cuDNN with reported faults, in these TensorFlow series or, with none, in all.
# A row is refused for a fault that is a crash. For any other, it builds with a notice.
cudnn_faults:
  # calad0i/HGQ2#14 and aws/deep-learning-containers#6417, for 9.3 and 9.5.
  - first: 9.3
    last: 9.5
    tensorflow: [2.21]
    crash: true
    reason: crashes TensorFlow 2.21 in every Conv2D that Keras trains with its defaults
  # pytorch/pytorch#163539, #166480 and #167024.
  - first: 9.8
    last: 9.14
    reason: is reported to compute some 3D convolutions wrongly

official_image:
  repository: tensorflow/tensorflow
  python: 3.11

source_repository: https://github.com/tensorflow/tensorflow.git

# The releases that can be built from source.
# cuda, cudnn: the keys of that release's hermetic tables. Bazel accepts nothing else, so a row with
# a later cuDNN is compiled against the last of these.
# system_clang: it has no hermetic C++ toolchain. Its release_* configs name Google's own paths,
# so what they do besides is spelt out.
# patches: files in patches/, without which it does not compile.
# Device code goes through nvcc, because clang before 20 rejects sm_120.
source:
  2.20.0:
    commit: 72fbba3d20f4616d7312b5e2b7f79daf6e82f2fa
    cuda: [12.8.0, 12.8.1]
    cudnn: [9.3.0, 9.4.0, 9.5.0, 9.5.1, 9.6.0, 9.7.0, 9.7.1, 9.8.0]
    system_clang: true
    patches: [shared-memory-alignment.patch]
    flags:
      - --config=avx_linux
      - --config=cuda_nvcc
      - --config=cuda_wheel
      - --copt=-Wno-gnu-offsetof-extensions
      - --copt=-Wno-error=array-parameter
      - --copt=-Wno-error=unused-command-line-argument
      - --linkopt=-fuse-ld=lld
      - --linkopt=-lm
      - --linkopt=-Wl,--undefined-version
      - --host_linkopt=-fuse-ld=lld
      - --host_linkopt=-lm
  2.21.0:
    commit: a481b10260dfdf833a1b16007eead49c1d7febf3
    cuda: [12.8.0, 12.8.1, 12.9.0, 12.9.1]
    cudnn: [9.3.0, 9.4.0, 9.5.0, 9.5.1, 9.6.0, 9.7.0, 9.7.1, 9.8.0, 9.9.0, 9.10.0, 9.10.1, 9.10.2,
            9.11.0, 9.12.0, 9.13.0, 9.14.0, 9.15.0, 9.15.1, 9.16.0]
    flags: [--config=release_cpu_linux, --config=cuda_nvcc, --config=cuda_wheel]

# The Python that each base provides. A row that names only a Python gets the first match.
bases:
  debian:bookworm-slim: 3.11
  debian:trixie-slim: 3.13
  debian:bookworm: 3.11
  debian:trixie: 3.13
  ubuntu:22.04: 3.10
  ubuntu:24.04: 3.12

# The oldest driver series that runs each CUDA series.
drivers:
  12.8: 570
  12.9: 575

# Each release's components, as NVIDIA's cuda-toolkit package on PyPI pins them.
cuda:
  12.8.0:
    nvidia-cublas-cu12: 12.8.3.14
    nvidia-cuda-cupti-cu12: 12.8.57
    nvidia-cuda-nvcc-cu12: 12.8.61
    nvidia-cuda-nvrtc-cu12: 12.8.61
    nvidia-cuda-runtime-cu12: 12.8.57
    nvidia-cufft-cu12: 11.3.3.41
    nvidia-curand-cu12: 10.3.9.55
    nvidia-cusolver-cu12: 11.7.2.55
    nvidia-cusparse-cu12: 12.5.7.53
    nvidia-nvfatbin-cu12: 12.8.55
    nvidia-nvjitlink-cu12: 12.8.61
  12.8.1:
    nvidia-cublas-cu12: 12.8.4.1
    nvidia-cuda-cupti-cu12: 12.8.90
    nvidia-cuda-nvcc-cu12: 12.8.93
    nvidia-cuda-nvrtc-cu12: 12.8.93
    nvidia-cuda-runtime-cu12: 12.8.90
    nvidia-cufft-cu12: 11.3.3.83
    nvidia-curand-cu12: 10.3.9.90
    nvidia-cusolver-cu12: 11.7.3.90
    nvidia-cusparse-cu12: 12.5.8.93
    nvidia-nvfatbin-cu12: 12.8.90
    nvidia-nvjitlink-cu12: 12.8.93
  12.8.2:
    nvidia-cublas-cu12: 12.8.5.5
    nvidia-cuda-cupti-cu12: 12.8.90
    nvidia-cuda-nvcc-cu12: 12.8.93
    nvidia-cuda-nvrtc-cu12: 12.8.93
    nvidia-cuda-runtime-cu12: 12.8.90
    nvidia-cufft-cu12: 11.3.3.83
    nvidia-curand-cu12: 10.3.9.90
    nvidia-cusolver-cu12: 11.7.3.90
    nvidia-cusparse-cu12: 12.5.8.93
    nvidia-nvfatbin-cu12: 12.8.90
    nvidia-nvjitlink-cu12: 12.8.93
  12.9.0:
    nvidia-cublas-cu12: 12.9.0.13
    nvidia-cuda-cupti-cu12: 12.9.19
    nvidia-cuda-nvcc-cu12: 12.9.41
    nvidia-cuda-nvrtc-cu12: 12.9.41
    nvidia-cuda-runtime-cu12: 12.9.37
    nvidia-cufft-cu12: 11.4.0.6
    nvidia-curand-cu12: 10.3.10.19
    nvidia-cusolver-cu12: 11.7.4.40
    nvidia-cusparse-cu12: 12.5.9.5
    nvidia-nvfatbin-cu12: 12.9.19
    nvidia-nvjitlink-cu12: 12.9.41
  12.9.1:
    nvidia-cublas-cu12: 12.9.1.4
    nvidia-cuda-cupti-cu12: 12.9.79
    nvidia-cuda-nvcc-cu12: 12.9.86
    nvidia-cuda-nvrtc-cu12: 12.9.86
    nvidia-cuda-runtime-cu12: 12.9.79
    nvidia-cufft-cu12: 11.4.1.4
    nvidia-curand-cu12: 10.3.10.19
    nvidia-cusolver-cu12: 11.7.5.82
    nvidia-cusparse-cu12: 12.5.10.65
    nvidia-nvfatbin-cu12: 12.9.82
    nvidia-nvjitlink-cu12: 12.9.86
  12.9.2:
    nvidia-cublas-cu12: 12.9.2.10
    nvidia-cuda-cupti-cu12: 12.9.79
    nvidia-cuda-nvcc-cu12: 12.9.86
    nvidia-cuda-nvrtc-cu12: 12.9.86
    nvidia-cuda-runtime-cu12: 12.9.79
    nvidia-cufft-cu12: 11.4.1.4
    nvidia-curand-cu12: 10.3.10.19
    nvidia-cusolver-cu12: 11.7.5.82
    nvidia-cusparse-cu12: 12.5.10.65
    nvidia-nvfatbin-cu12: 12.9.82
    nvidia-nvjitlink-cu12: 12.9.86

# Releases of nvidia-cudnn-cu12.
cudnn:
  - 9.3.0.75
  - 9.4.0.58
  - 9.5.0.50
  - 9.5.1.17
  - 9.6.0.74
  - 9.7.0.66
  - 9.7.1.26
  - 9.8.0.87
  - 9.9.0.52
  - 9.10.0.56
  - 9.10.1.4
  - 9.10.2.21
  - 9.11.0.98
  - 9.11.1.4
  - 9.12.0.46
  - 9.13.0.50
  - 9.13.1.26
  - 9.14.0.64
  - 9.15.0.57
  - 9.15.1.9
  - 9.16.0.29
  - 9.17.0.29
  - 9.17.1.4
  - 9.18.0.77
  - 9.18.1.3
  - 9.19.0.56
  - 9.20.0.48
  - 9.21.0.82
  - 9.21.1.3
  - 9.22.0.52
  - 9.23.0.39
  - 9.23.1.3
  - 9.23.2.1
  - 9.24.0.43
  - 9.24.1.1
  - 9.25.1.1
  - 9.26.0.51
  - 9.26.1.1
  - 9.27.0.42
  - 9.28.0.42
  - 9.28.1.4
  - 9.29.0.40
